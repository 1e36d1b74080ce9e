// Runs the target that FUZZ_TARGET names, after writing its seeds to FUZZ_CORPUS. With none, lists them all.

#include <spdlog/spdlog.h>

#include <cstdlib>
#include <fstream>
#include <iostream>

#include "fuzz/targets.hpp"

namespace {

void (*run)(std::string_view) = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  spdlog::set_level(spdlog::level::off);
  const char* const wanted = std::getenv("FUZZ_TARGET");
  const char* const corpus = std::getenv("FUZZ_CORPUS");
  for (const auto& target : penstock::fuzz::all_targets()) {
    if (wanted == nullptr) {
      std::cout << target.name << std::endl;
    } else if (target.name == wanted) {
      run = target.run;
      for (std::size_t at = 0; corpus != nullptr && at < target.seeds.size(); ++at) {
        std::ofstream(fmt::format("{}/seed-{}", corpus, at), std::ios::binary) << target.seeds[at];
      }
    }
  }
  if (run == nullptr) std::_Exit(wanted == nullptr ? 0 : 1);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  run({bytes, size});
  return 0;
}
