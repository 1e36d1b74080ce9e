#include "wording.hpp"

#include <fmt/format.h>

#include "penstock/config/units.hpp"

namespace penstock::cli {
namespace {

using limit::Algorithm;

/// `401, 403, 5xx`.
std::string statuses_text(const std::bitset<600>& statuses) {
  std::vector<std::string> words;
  for (std::size_t first = 100; first < statuses.size(); first += 100) {
    std::vector<std::string> members;
    for (std::size_t status = first; status < first + 100; ++status) {
      if (statuses.test(status)) members.push_back(std::to_string(status));
    }
    if (members.size() == 100) members = {fmt::format("{}xx", first / 100)};
    words.insert(words.end(), members.begin(), members.end());
  }
  return fmt::format("{}", fmt::join(words, ", "));
}

std::string amount_text(const limit::Rule& rule) {
  if (rule.algorithm == Algorithm::in_flight) return fmt::format("{} at a time", rule.count);
  if (rule.algorithm == Algorithm::quota) {
    return fmt::format("{}/{} ({})", rule.count, config::calendar_text(rule.calendar), rule.zone.name());
  }
  return config::rate_text({rule.count, rule.period});
}

}  // namespace

std::string numbers_text(const limit::Rule* rule) {
  if (rule == nullptr) return "unlimited";
  std::string text = amount_text(*rule);
  if (rule->algorithm == Algorithm::token_bucket && rule->burst != rule->count)
    text += fmt::format(", burst {}", rule->burst);
  if (rule->algorithm == Algorithm::leaky_bucket) text += fmt::format(", queue {}", rule->queue);
  if (rule->max_delay > Micros{}) text += ", waits up to " + config::duration_text(rule->max_delay);
  if (rule->ban > Micros{}) text += ", then banned for " + config::duration_text(rule->ban);
  return text;
}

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
