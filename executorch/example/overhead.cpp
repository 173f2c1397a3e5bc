// Times a method of one f32 input and one output through ExecuTorch, and its program through latite's C interface.
// Usage: overhead MODEL.pte

#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>
#include <latite.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

using namespace executorch::extension;

constexpr size_t kCalls = 5000;

static void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "%s %s\n", what, latite_last_error());
  std::exit(1);
}

template <typename Call>
static double microseconds(Call call) {
  const auto start = std::chrono::steady_clock::now();
  require(call(), "a call failed");
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

static double median(std::vector<double> times) {
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

int main(int count, char** words) {
  require(count == 2, "usage: overhead MODEL.pte");
  Module module(words[1], Module::LoadMode::Mmap);
  require(module.load_forward() == executorch::runtime::Error::Ok, "the model does not load");
  const auto sizes = module.method_meta("forward")->input_tensor_meta(0)->sizes();
  const auto tensor = ones({sizes.begin(), sizes.end()});

  const auto* named = module.program()->get_named_data_map().get();
  const auto contents = named->get_data(named->get_key(0).get());
  LatiteDevice* device = nullptr;
  LatiteProgram* program = nullptr;
  LatiteSession* session = nullptr;
  require(!latite_device_open(nullptr, &device) &&
              !latite_program_load_bytes(device, contents->data(), contents->size(), &program) &&
              !latite_session_create(program, &session),
          "the program does not load");
  const std::vector<size_t> shape(sizes.begin(), sizes.end());
  const LatiteTensor input{LATITE_DTYPE_F32, shape.size(), shape.data(), tensor->const_data_ptr(), tensor->nbytes(), {}};
  LatiteTensor output;

  // In turns, so that both meet the same clocks and load.
  std::vector<double> direct, delegated;
  for (size_t call = 0; call < kCalls; ++call) {
    direct.push_back(microseconds([&] { return !latite_session_run(session, &input, 1, &output, 1); }));
    delegated.push_back(microseconds([&] { return module.forward(tensor).ok(); }));
  }
  std::printf("%s: latite %.1f us, through ExecuTorch %.1f us\n", latite_device_name(device), median(direct),
              median(delegated));
  latite_session_free(session);
  latite_program_free(program);
  latite_device_free(device);
}
