#include "wording.hpp"

#include <fmt/format.h>

namespace penstock::cli {
namespace {

/// `401, 403, 5xx`.
std::string statuses_text(const std::bitset<600>& statuses) {
  std::vector<std::string> words;
  for (std::size_t first = 100; first < statuses.size(); first += 100) {
    std::vector<std::string> members;
    for (std::size_t status = first; status < first + 100; ++status) {
      if (statuses.test(status)) members.push_back(std::to_string(status));
    }
    if (members.size() == 100) members = {fmt::format("{}xx", first / 100)};
    words.append_range(members);
  }
  return fmt::format("{}", fmt::join(words, ", "));
}

}  // namespace

std::string cost_text(const policy::Limit& limit, std::int64_t cost) {
  std::string text = std::to_string(cost);
  if (const auto& figure = limit.terms.figure) {
    text +=
        fmt::format(" reserved, then the response's {}{}", figure->header, fmt::join(figure->json_path, "."));
  }
  if (const auto& counted = limit.terms.counted_statuses) {
    // Only `except` sets the bit of a status that cannot be.
    text += counted->test(0) ? " unless the status is " + statuses_text(~*counted)
                             : " if the status is " + statuses_text(*counted);
  }
  return text;
}

}  // namespace penstock::cli
