// Runs each method of a .pte on a tensor of ones, and prints the start of its first output.
// Usage: run MODEL.pte [DEVICE]

#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>
#include <executorch/runtime/backend/interface.h>
#include <executorch/runtime/platform/runtime.h>

#include <algorithm>
#include <cstdio>
#include <set>
#include <string>

using namespace executorch::extension;
using namespace executorch::runtime;

static int fail(const char* what, Error error) {
  std::fprintf(stderr, "%s: %s\n", what, to_string(error));
  return 1;
}

int main(int count, char** words) {
  if (count < 2) return fail("usage: run MODEL.pte [DEVICE]", Error::InvalidArgument);
  runtime_init();
  if (count > 2) {
    BackendOptions<1> options;
    options.set_option("device", words[2]);
    if (Error error = set_option("LatiteBackend", options.view()); error != Error::Ok) return fail(words[2], error);
  }

  Module module(words[1], Module::LoadMode::Mmap);
  const auto names = module.method_names();
  if (!names.ok()) return fail(words[1], names.error());
  for (const std::string& name : std::set<std::string>(names->begin(), names->end())) {
    if (Error error = module.load_method(name); error != Error::Ok) return fail(name.c_str(), error);
    BackendOptions<1> facts;
    int kib = 0;
    facts.set_option("allocated_kib", kib);
    if (get_option("LatiteBackend", facts.view()) == Error::Ok) facts.get_option("allocated_kib", kib);

    const auto declared = module.method_meta(name)->input_tensor_meta(0);
    if (!declared.ok()) return fail(name.c_str(), declared.error());
    const auto outputs = module.execute(name, ones({declared->sizes().begin(), declared->sizes().end()}));
    if (!outputs.ok()) return fail(name.c_str(), outputs.error());

    const auto& output = outputs->at(0).toTensor();
    std::printf("%s %d KiB:", name.c_str(), kib);
    for (ssize_t i = 0; i < std::min<ssize_t>(output.numel(), 4); ++i) {
      std::printf(" %g", output.const_data_ptr<float>()[i]);
    }
    std::printf("\n");
  }
}
