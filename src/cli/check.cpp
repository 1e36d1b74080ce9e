#include <fmt/core.h>

#include "penstock/cli/commands.hpp"

namespace penstock::cli {

int check(const Source& source) {
  const config::Config config = config::load(source.file, source.flags);
  const auto counted = [](std::size_t count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
  };
  fmt::print("{}: ok ({}, {})\n", source.file.empty() ? "the flags" : source.file,
             counted(config.policy->limits().size(), "limit"),
             counted(config.policy->route_count() - 1, "route"));
  return 0;
}

}  // namespace penstock::cli
