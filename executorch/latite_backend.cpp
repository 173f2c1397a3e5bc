// latite as an ExecuTorch backend, over its C interface. Linking this file registers it as "LatiteBackend".

#include <executorch/runtime/backend/interface.h>
#include <executorch/runtime/core/exec_aten/util/tensor_util.h>
#include <latite.h>

#include <algorithm>
#include <cstring>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace {

using namespace executorch::runtime;
using executorch::aten::ScalarType;
using executorch::aten::SizesType;
using executorch::aten::Tensor;

constexpr std::string_view kFormat = "latite 1";

// Logs latite's message, if the call failed.
Error check(LatiteStatus status) {
  if (status == LATITE_STATUS_OK) return Error::Ok;
  // ExecuTorch cuts a line of its log at 256 bytes.
  constexpr size_t kLine = 200;
  const std::string_view message = latite_last_error();
  for (size_t at = 0; at < message.size(); at += kLine) {
    ET_LOG(Error, "latite: %.*s", static_cast<int>(kLine), message.data() + at);
  }
  switch (status) {
    case LATITE_STATUS_USAGE:
    case LATITE_STATUS_INPUT:
    case LATITE_STATUS_FAULT:
      return Error::InvalidArgument;
    case LATITE_STATUS_PROGRAM:
      return Error::InvalidProgram;
    case LATITE_STATUS_NO_DEVICE:
      return Error::NotFound;
    case LATITE_STATUS_UNSUPPORTED:
      return Error::DelegateInvalidCompatibility;
    case LATITE_STATUS_TOO_LARGE:
    case LATITE_STATUS_TIMEOUT:
      return Error::OutOfResources;
    case LATITE_STATUS_OUT_OF_MEMORY:
      return Error::MemoryAllocationFailed;
    case LATITE_STATUS_DEVICE_LOST:
      return Error::InvalidState;
    default:
      return Error::Internal;
  }
}

// Only allocation and locking throw here, and ExecuTorch may be built without exceptions.
template <typename Body>
auto guarded(Body body) noexcept -> decltype(body()) {
#ifdef __cpp_exceptions
  try {
    return body();
  } catch (const std::exception& error) {
    ET_LOG(Error, "latite: %s", error.what());
    return Error::MemoryAllocationFailed;
  }
#else
  return body();
#endif
}

std::optional<uint32_t> dtype_of(ScalarType type) {
  switch (type) {
    case ScalarType::Bool: return LATITE_DTYPE_BOOL;
    case ScalarType::Char: return LATITE_DTYPE_I8;
    case ScalarType::Byte: return LATITE_DTYPE_U8;
    case ScalarType::Short: return LATITE_DTYPE_I16;
    case ScalarType::UInt16: return LATITE_DTYPE_U16;
    case ScalarType::Int: return LATITE_DTYPE_I32;
    case ScalarType::UInt32: return LATITE_DTYPE_U32;
    case ScalarType::Long: return LATITE_DTYPE_I64;
    case ScalarType::UInt64: return LATITE_DTYPE_U64;
    case ScalarType::Half: return LATITE_DTYPE_F16;
    case ScalarType::BFloat16: return LATITE_DTYPE_BF16;
    case ScalarType::Float: return LATITE_DTYPE_F32;
    case ScalarType::Double: return LATITE_DTYPE_F64;
    default: return std::nullopt;
  }
}

bool is_row_major(const Tensor& tensor) {
  int64_t inner = 1;
  for (auto axis = tensor.dim(); axis-- > 0; inner *= tensor.size(axis)) {
    if (tensor.size(axis) != 1 && tensor.strides()[axis] != inner) return tensor.numel() == 0;
  }
  return true;
}

// Calls `copy` with each element's byte offset in row-major order and in the tensor's own, such as channels last.
template <typename Copy>
size_t for_each_element(const Tensor& tensor, Copy copy, ssize_t axis = 0, size_t dense = 0, size_t strided = 0) {
  const size_t width = tensor.element_size(), step = tensor.strides()[axis] * width, count = tensor.size(axis);
  for (size_t index = 0; index < count; ++index, strided += step) {
    if (axis + 1 < tensor.dim()) {
      dense = for_each_element(tensor, copy, axis + 1, dense, strided);
    } else {
      copy(dense, strided, width);
      dense += width;
    }
  }
  return dense;
}

// A program, and the bytes that latite reads it from for as long as it lives.
struct Loaded {
  FreeableBuffer contents;
  std::unique_ptr<LatiteProgram, decltype(&latite_program_free)> handle{nullptr, latite_program_free};
};

// Where the loaded .pte keeps `key`. All of its methods find the same address, and those of another file do not.
const char* address_of(const NamedDataMap* data_map, const std::string& key) {
  if (!data_map) return nullptr;
  const auto count = data_map->get_num_keys();
  for (uint32_t index = 0; count.ok() && index < *count; ++index) {
    if (const auto found = data_map->get_key(index); found.ok() && key == *found) return *found;
  }
  return nullptr;
}

// The state of a loaded method, or of the methods that share theirs.
struct Session {
  std::shared_ptr<LatiteProgram> program;
  std::string sharing;
  // ExecuTorch does not say which loaded program a method is of, but either of these tells.
  const void* data_map;
  const void* allocator;
  std::set<std::string> methods;
  std::unique_ptr<LatiteSession, decltype(&latite_session_free)> handle{nullptr, latite_session_free};
  std::mutex running{};
};

// What a LatiteTensor points to, kept from call to call so that a call allocates nothing.
struct Staging {
  std::vector<size_t> shape;
  std::vector<char> reordered;
  int64_t number;
};

struct Delegate {
  std::shared_ptr<Session> session;
  std::string method;
  std::vector<Staging> staging;
  std::vector<LatiteTensor> inputs, outputs;
  std::vector<SizesType> sizes;
};

Error describe(const EValue& value, Staging& staging, LatiteTensor& input) {
  if (value.isInt()) {
    staging.number = value.toInt();
    input = {LATITE_DTYPE_I64, 0, nullptr, &staging.number, sizeof staging.number, nullptr};
    return Error::Ok;
  }
  const auto dtype = value.isTensor() ? dtype_of(value.toTensor().scalar_type()) : std::nullopt;
  ET_CHECK_OR_RETURN_ERROR(dtype, InvalidType, "latite: an input is neither an integer nor a tensor of a known type");
  const Tensor& tensor = value.toTensor();
  staging.shape.assign(tensor.sizes().begin(), tensor.sizes().end());
  const char* data = static_cast<const char*>(tensor.const_data_ptr());
  if (data && !is_row_major(tensor)) {
    staging.reordered.resize(tensor.nbytes());
    char* to = staging.reordered.data();
    for_each_element(tensor, [=](size_t dense, size_t at, size_t width) { std::memcpy(to + dense, data + at, width); });
    data = to;
  }
  input = {*dtype, staging.shape.size(), staging.shape.data(), data, tensor.nbytes(), nullptr};
  return Error::Ok;
}

Error deliver(const LatiteTensor& output, std::vector<SizesType>& sizes, EValue& value) {
  ET_CHECK_OR_RETURN_ERROR(value.isTensor() && dtype_of(value.toTensor().scalar_type()) == output.dtype, InvalidType,
                           "latite: an output is not a tensor of the type that the program gives");
  Tensor& tensor = value.toTensor();
  sizes.assign(output.shape, output.shape + output.rank);
  ET_CHECK_OK_OR_RETURN_ERROR(resize_tensor(tensor, {sizes.data(), sizes.size()}));
  if (output.bytes == 0) return Error::Ok;
  char* to = static_cast<char*>(tensor.mutable_data_ptr());
  const char* from = static_cast<const char*>(output.data);
  ET_CHECK_OR_RETURN_ERROR(to, InvalidState, "latite: an output has no memory; give it some with set_output_data_ptr");
  if (is_row_major(tensor)) {
    std::memcpy(to, from, output.bytes);
  } else {
    for_each_element(tensor, [=](size_t dense, size_t at, size_t width) { std::memcpy(to + at, from + dense, width); });
  }
  return Error::Ok;
}

// The fields of LatiteOptions, by name.
struct Settings {
  std::map<std::string, std::string> texts{{"device", ""}, {"pipeline_cache", ""}, {"disable", ""}};
  int timeout_ms = 0;
  bool validate = false;

  bool operator==(const Settings& other) const {
    return std::tie(texts, timeout_ms, validate) == std::tie(other.texts, other.timeout_ms, other.validate);
  }

  Error set(const BackendOption& option) {
    const std::string key(option.key, strnlen(option.key, kMaxOptionKeyLength));
    const auto* text = std::get_if<std::array<char, kMaxOptionValueLength>>(&option.value);
    const auto* number = std::get_if<int>(&option.value);
    const auto* flag = std::get_if<bool>(&option.value);
    if (text && texts.count(key)) {
      texts[key].assign(text->data(), strnlen(text->data(), text->size()));
    } else if (number && *number >= 0 && key == "timeout_ms") {
      timeout_ms = *number;
    } else if (flag && key == "validate") {
      validate = *flag;
    } else {
      ET_LOG(Error,
             "latite: cannot set `%s`; the options are the strings device, pipeline_cache and disable, the count "
             "timeout_ms and the bool validate",
             key.c_str());
      return Error::InvalidArgument;
    }
    return Error::Ok;
  }

  LatiteOptions view() const {
    const auto text = [this](const char* key) { return texts.at(key).empty() ? nullptr : texts.at(key).c_str(); };
    return {text("device"), text("pipeline_cache"), text("disable"), static_cast<uint32_t>(timeout_ms), validate};
  }
};

// The one device, and all that is loaded on it. Its users hold `mutex`.
struct Shared {
  std::mutex mutex;
  // Until an option is set, the LATITE_ environment variables apply.
  std::optional<Settings> settings;
  LatiteDevice* device = nullptr;
  // By the address of the key. Equal files share nothing, since either one's bytes may be freed first.
  std::map<const char*, std::weak_ptr<LatiteProgram>> programs;
  std::vector<std::weak_ptr<Session>> sessions;

  Error open(const std::optional<Settings>& wanted) {
    if (device && wanted == settings) return Error::Ok;
    ET_CHECK_OR_RETURN_ERROR(!device || sessions.empty(), InvalidState,
                             "latite: the device is in use; set its options before loading any method");
    const LatiteOptions options = wanted ? wanted->view() : LatiteOptions{};
    LatiteDevice* opened = nullptr;
    ET_CHECK_OK_OR_RETURN_ERROR(check(latite_device_open(wanted ? &options : nullptr, &opened)));
    close();
    device = opened;
    settings = wanted;
    return Error::Ok;
  }

  // Methods that are loaded keep the old device alive, and later ones share nothing with them.
  void close() {
    latite_device_free(device);
    device = nullptr;
    programs.clear();
    sessions.clear();
  }

  Error configure(Span<const BackendOption> options) {
    if (options.empty()) return open(settings);
    Settings wanted = settings.value_or(Settings{});
    for (const BackendOption& option : options) ET_CHECK_OK_OR_RETURN_ERROR(wanted.set(option));
    return open(wanted);
  }

  Result<std::shared_ptr<LatiteProgram>> program(const NamedDataMap* data_map, const std::string& key) {
    const char* address = address_of(data_map, key);
    ET_CHECK_OR_RETURN_ERROR(address, NotFound, "latite: the file lacks the named data %s", key.c_str());
    if (auto known = programs[address].lock()) return known;
    auto data = data_map->get_data(key);
    ET_CHECK_OK_OR_RETURN_ERROR(data.error(), "latite: cannot read the named data %s", key.c_str());
    const std::shared_ptr<Loaded> loaded(new Loaded{std::move(*data)});
    LatiteProgram* raw = nullptr;
    const FreeableBuffer& contents = loaded->contents;
    ET_CHECK_OK_OR_RETURN_ERROR(check(latite_program_load_in_place(device, contents.data(), contents.size(), &raw)));
    loaded->handle.reset(raw);
    const std::shared_ptr<LatiteProgram> program(loaded, raw);
    programs[address] = program;
    return program;
  }

  // A method that is loaded twice finds itself in the first session, and so gets another.
  Result<std::shared_ptr<Session>> session(BackendInitContext& context, const std::shared_ptr<LatiteProgram>& program,
                                           const std::string& method, const std::string& sharing) {
    const void *data_map = context.get_named_data_map(), *allocator = context.get_runtime_allocator();
    for (const auto& weak : sessions) {
      const auto known = weak.lock();
      if (known && known->program == program && known->sharing == sharing &&
          (known->data_map == data_map || known->allocator == allocator) && known->methods.insert(method).second) {
        return known;
      }
    }
    const std::shared_ptr<Session> made(new Session{program, sharing, data_map, allocator, {method}});
    LatiteSession* raw = nullptr;
    ET_CHECK_OK_OR_RETURN_ERROR(check(latite_session_create(program.get(), &raw)));
    made->handle.reset(raw);
    sessions.push_back(made);
    return made;
  }

  void forget_unloaded() {
    const auto expired = [](const auto& weak) { return weak.expired(); };
    sessions.erase(std::remove_if(sessions.begin(), sessions.end(), expired), sessions.end());
    for (auto at = programs.begin(); at != programs.end();) at = expired(at->second) ? programs.erase(at) : ++at;
  }
};

// The strings that each end in a zero.
std::vector<std::string> fields_of(std::string_view bytes) {
  std::vector<std::string> fields;
  for (size_t end; (end = bytes.find('\0')) != bytes.npos; bytes.remove_prefix(end + 1)) {
    fields.emplace_back(bytes.substr(0, end));
  }
  return fields;
}

class LatiteBackend final : public BackendInterface {
 public:
  bool is_available() const override {
    return locked([&] { return shared_.configure({}); }) == Error::Ok;
  }

  Result<DelegateHandle*> init(BackendInitContext& context, FreeableBuffer* processed,
                               ArrayRef<CompileSpec>) const override {
    return locked([&]() -> Result<DelegateHandle*> {
      const auto fields = fields_of({static_cast<const char*>(processed->data()), processed->size()});
      processed->Free();
      ET_CHECK_OR_RETURN_ERROR(fields.size() == 4 && fields[0] == kFormat, DelegateInvalidCompatibility,
                               "latite: the delegate is damaged, or newer than latite %s", latite_version());
      const std::string &key = fields[1], &method = fields[2], &sharing = fields[3];
      ET_CHECK_OK_OR_RETURN_ERROR(shared_.configure(context.runtime_specs()));
      const auto program = shared_.program(context.get_named_data_map(), key);
      ET_CHECK_OK_OR_RETURN_ERROR(program.error());
      const LatiteSignature* signature;
      for (size_t index = 0; (signature = latite_program_signature(program->get(), index)); ++index) {
        if (signature->name == method) break;
      }
      ET_CHECK_OR_RETURN_ERROR(signature, InvalidProgram, "latite: the program has no method `%s`", method.c_str());
      auto delegate = std::make_unique<Delegate>();
      delegate->method = method;
      delegate->staging.resize(signature->input_count);
      delegate->inputs.resize(signature->input_count);
      delegate->outputs.resize(signature->output_count);
      const auto session = shared_.session(context, *program, method, sharing);
      ET_CHECK_OK_OR_RETURN_ERROR(session.error());
      delegate->session = *session;
      return delegate.release();
    });
  }

  Error execute(BackendExecutionContext&, DelegateHandle* handle, Span<EValue*> args) const override {
    return guarded([&] {
      auto& [session, method, staging, inputs, outputs, sizes] = *static_cast<Delegate*>(handle);
      ET_CHECK_OR_RETURN_ERROR(args.size() == inputs.size() + outputs.size(), InvalidProgram,
                               "latite: `%s` is called with the wrong number of values", method.c_str());
      const std::lock_guard lock(session->running);
      for (size_t i = 0; i < inputs.size(); ++i) ET_CHECK_OK_OR_RETURN_ERROR(describe(*args[i], staging[i], inputs[i]));
      LatiteSession* raw = session->handle.get();
      ET_CHECK_OK_OR_RETURN_ERROR(check(latite_session_select(raw, method.c_str())));
      const auto status = latite_session_run(raw, inputs.data(), inputs.size(), outputs.data(), outputs.size());
      if (status == LATITE_STATUS_DEVICE_LOST) abandon_device_of(*session);
      ET_CHECK_OK_OR_RETURN_ERROR(check(status));
      for (size_t i = 0; i < outputs.size(); ++i) {
        ET_CHECK_OK_OR_RETURN_ERROR(deliver(outputs[i], sizes, *args[inputs.size() + i]));
      }
      return Error::Ok;
    });
  }

  void destroy(DelegateHandle* handle) const override {
    if (!handle) return;
    locked([&] {
      auto* delegate = static_cast<Delegate*>(handle);
      delegate->session->methods.erase(delegate->method);
      delete delegate;
      shared_.forget_unloaded();
      return Error::Ok;
    });
  }

  Error set_option(BackendOptionContext&, const Span<BackendOption>& options) override {
    return locked([&] { return shared_.configure({options.data(), options.size()}); });
  }

  Error get_option(BackendOptionContext&, Span<BackendOption>& options) override {
    return locked([&] {
      ET_CHECK_OK_OR_RETURN_ERROR(shared_.configure({}));
      for (BackendOption& option : options) {
        const std::string_view key(option.key, strnlen(option.key, kMaxOptionKeyLength));
        if (key == "device") {
          auto& name = option.value.emplace<std::array<char, kMaxOptionValueLength>>();
          std::strncpy(name.data(), latite_device_name(shared_.device), name.size() - 1);
        } else {
          ET_CHECK_OR_RETURN_ERROR(key == "allocated_kib", NotFound, "latite: only device and allocated_kib can be read");
          option.value = static_cast<int>(latite_device_allocated_bytes(shared_.device) >> 10);
        }
      }
      return Error::Ok;
    });
  }

 private:
  template <typename Body>
  auto locked(Body body) const noexcept -> decltype(body()) {
    return guarded([&] {
      const std::lock_guard lock(shared_.mutex);
      return body();
    });
  }

  // The next method to load opens a new device, unless an earlier failure has seen to that.
  void abandon_device_of(const Session& session) const {
    const std::lock_guard lock(shared_.mutex);
    const auto is_it = [&](const auto& weak) { return weak.lock().get() == &session; };
    if (std::any_of(shared_.sessions.begin(), shared_.sessions.end(), is_it)) shared_.close();
  }

  mutable Shared shared_;
};

// It is never destroyed, since a method may outlive the statics and the driver may be unloaded before them.
[[maybe_unused]] const Error registered = register_backend({"LatiteBackend", new LatiteBackend});

}  // namespace
