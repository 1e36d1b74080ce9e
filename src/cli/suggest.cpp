#include <cerrno>
#include <iostream>
#include <system_error>

#include "penstock/cli/commands.hpp"
#include "penstock/replay/suggestion.hpp"

namespace penstock::cli {

int suggest(const SuggestOptions& options) {
  replay::Suggestion suggestion;
  const auto reading =
      replay::read_logs(options.logs, [&](const replay::Entry& entry) { suggestion.add(entry); });
  if (!(std::cout << std::move(suggestion).write(reading) << std::flush)) {
    throw std::system_error(errno, std::generic_category(), "standard output");
  }
  return 0;
}

}  // namespace penstock::cli
