#pragma once

#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace penstock::fuzz {

/// Something that Penstock parses. `run` throws if the input breaks one of its promises.
struct Target {
  std::string_view name;
  void (*run)(std::string_view input);
  std::vector<std::string> seeds;
};

std::vector<Target> wire_targets();
std::vector<Target> text_targets();

inline std::vector<Target> all_targets() {
  auto all = wire_targets();
  for (Target& target : text_targets()) all.push_back(std::move(target));
  return all;
}

inline void require(bool kept, const char* promise) {
  if (!kept) throw std::logic_error(promise);
}

}  // namespace penstock::fuzz
