#include "penstock/config/units.hpp"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <span>
#include <stdexcept>
#include <utility>

#include "penstock/base/text.hpp"

namespace penstock::config {
namespace {

using namespace std::chrono_literals;

struct Unit {
  std::string_view spellings;  ///< The first is the one that we write.
  std::int64_t size;
};

constexpr std::array<Unit, 5> time_units{{{"d,day,days", Micros(24h).count()},
                                          {"h,hr,hrs,hour,hours", Micros(1h).count()},
                                          {"min,m,mins,minute,minutes", Micros(1min).count()},
                                          {"s,sec,secs,second,seconds", Micros(1s).count()},
                                          {"ms,msec,millisecond,milliseconds", Micros(1ms).count()}}};
constexpr std::array<Unit, 7> size_units{{{"b,byte,bytes", 1},
                                          {"kib,k", 1 << 10},
                                          {"mib,m", 1 << 20},
                                          {"gib,g", 1 << 30},
                                          {"kb", 1'000},
                                          {"mb", 1'000'000},
                                          {"gb", 1'000'000'000}}};
/// In the order of limit::Calendar.
constexpr std::array<Unit, 3> calendars{{{"day,d,days", 0}, {"week,w,wk,weeks", 1}, {"month,mo,months", 2}}};

constexpr std::string_view digits = "0123456789";
constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyz";

std::string_view first_spelling(std::string_view spellings) { return take_until(spellings, ','); }

/// Lower case, with the blanks that word processors write made plain.
std::string plain(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    std::size_t blank = 0;
    for (const std::string_view wide : {"\t", "\u00a0", "\u2009", "\u202f", "\u3000"}) {
      if (text.starts_with(wide)) blank = wide.size();
    }
    out += blank > 0 ? ' ' : to_lower(text.front());
    text.remove_prefix(std::max<std::size_t>(blank, 1));
  }
  return std::string(trim(out));
}

/// Removes a run of `characters` and the blanks after it.
std::string_view take_run(std::string_view& rest, std::string_view characters) {
  const auto run = rest.substr(0, rest.find_first_not_of(characters));
  rest = trim(rest.substr(run.size()));
  return run;
}

std::optional<std::int64_t> size_of(std::span<const Unit> units, std::string_view word) {
  for (const Unit& unit : units) {
    if (list_contains(unit.spellings, word)) return unit.size;
  }
  return std::nullopt;
}

/// Removes a decimal number and its unit, and returns their product.
std::optional<std::int64_t> take_quantity(std::string_view& rest, std::span<const Unit> units) {
  const auto number = parse_number<double>(take_run(rest, ".0123456789"));
  const auto size = size_of(units, take_run(rest, letters));
  if (!number || !size || *number * static_cast<double>(*size) > 1e15) return std::nullopt;
  return std::llround(*number * static_cast<double>(*size));
}

struct Ratio {
  std::int64_t count;
  std::string period;
};

/// Splits `100 requests per minute` into its count and its period.
Ratio split_ratio(std::string_view text, std::string_view examples) {
  const std::string lower = plain(text);
  std::string_view rest = lower;
  const auto number = take_run(rest, "0123456789,_. ");
  if (rest.size() == 3 && rest.starts_with("rp"))
    return split_ratio(fmt::format("{}/{}", number, rest[2]), examples);
  const auto slash = rest.find('/');
  const auto divider = slash != std::string_view::npos ? slash : rest.find("per");
  const auto noun = trim(rest.substr(0, divider));
  if (number.empty() || divider == std::string_view::npos ||
      (!noun.empty() && !list_contains("r,req,reqs,request,requests,call,calls,token,tokens", noun))) {
    throw std::invalid_argument(fmt::format("\"{}\" is not N/PERIOD; write {}", text, examples));
  }
  const auto count = parse_count(number);
  if (!count || *count == 0) {
    throw std::invalid_argument(
        fmt::format("\"{}\" does not start with a whole number from 1 to {}; write {}", text,
                    limit::max_count, examples));
  }
  return {*count, std::string(trim(rest.substr(divider + (divider == slash ? 1 : 3))))};
}

std::string amount_text(const limit::Rule& rule) {
  if (rule.algorithm == limit::Algorithm::in_flight) return fmt::format("{} at a time", rule.count);
  if (rule.algorithm == limit::Algorithm::quota) {
    return fmt::format("{}/{} ({})", rule.count, calendar_text(rule.calendar), rule.zone.name());
  }
  return rate_text({rule.count, rule.period});
}

}  // namespace

std::optional<std::int64_t> parse_count(std::string_view text) {
  const std::string lower = plain(text);
  std::string number;
  for (std::size_t at = 0; at < lower.size(); ++at) {
    // Only thousands are set apart: `1,5` is someone's one and a half.
    const bool separates = at > 0 && (lower.size() - at) % 4 == 0 && lower[0] != '0' &&
                           std::string_view(",_ ").contains(lower[at]);
    if (separates) continue;
    if (!digits.contains(lower[at])) return std::nullopt;
    number += lower[at];
  }
  const auto count = parse_number<std::int64_t>(number);
  return count <= limit::max_count ? count : std::nullopt;
}

std::optional<Micros> parse_duration(std::string_view text) {
  const std::string lower = plain(text);
  if (lower == "0") return Micros{};
  Micros total{};
  std::string_view rest = lower;
  do {
    const auto part = take_quantity(rest, time_units);
    if (!part || (total += Micros(*part)) > limit::max_period) return std::nullopt;
  } while (!rest.empty());
  return total;
}

std::optional<std::int64_t> parse_size(std::string_view text) {
  if (const auto bytes = parse_count(text)) return bytes;
  const std::string lower = plain(text);
  std::string_view rest = lower;
  const auto size = take_quantity(rest, size_units);
  return rest.empty() ? size : std::nullopt;
}

Rate parse_rate(std::string_view text) {
  const auto [count, written] = split_ratio(text, "a rate such as 10/s, 100/min or 5/15min");
  const auto period = parse_duration(written.find_first_of(letters) == 0 ? "1" + written : written);
  if (period >= 1s && *period % 1s == 0s) return {count, *period};
  if (size_of(calendars, written)) {
    throw std::invalid_argument(fmt::format(
        "\"{}\" counts by the calendar; write it after quota: in place of rate:, or give a period such as 7d",
        text));
  }
  throw std::invalid_argument(
      fmt::format("\"{}\" has no period of whole seconds up to 366d; write s, min, h or d after the slash, "
                  "as in 100/min or 5/15min",
                  text));
}

Quota parse_quota(std::string_view text) {
  const auto [count, written] = split_ratio(text, "a quota such as 1000/day, 5000/week or 10000/month");
  std::string_view period = written;
  const auto multiple = take_run(period, digits);
  const auto calendar = size_of(calendars, period);
  if (!calendar || (!multiple.empty() && multiple != "1")) {
    throw std::invalid_argument(fmt::format(
        "\"{}\" is not per day, week or month; write one of those, or use rate: with algorithm: fixed_window",
        text));
  }
  return {count, static_cast<limit::Calendar>(*calendar)};
}

std::string duration_text(Micros span) {
  if (span == Micros{}) return "0s";
  for (const Unit& unit : time_units) {
    if (span.count() % unit.size == 0)
      return fmt::format("{}{}", span.count() / unit.size, first_spelling(unit.spellings));
  }
  return fmt::format("{:.3f}ms", std::chrono::duration<double, std::milli>(span).count());
}

std::string rate_text(Rate rate) {
  const std::string period = duration_text(rate.period);
  const bool single = period.find_first_of(letters) == 1 && period[0] == '1';
  return fmt::format("{}/{}", rate.count, period.substr(single ? 1 : 0));
}

std::string_view calendar_text(limit::Calendar calendar) {
  return first_spelling(calendars[std::to_underlying(calendar)].spellings);
}

std::string numbers_text(const limit::Rule* rule) {
  if (rule == nullptr) return "unlimited";
  std::string text = amount_text(*rule);
  if (rule->algorithm == limit::Algorithm::token_bucket && rule->burst != rule->count)
    text += fmt::format(", burst {}", rule->burst);
  if (rule->algorithm == limit::Algorithm::leaky_bucket) text += fmt::format(", queue {}", rule->queue);
  if (rule->max_delay > Micros{}) text += ", waits up to " + duration_text(rule->max_delay);
  if (rule->ban > Micros{}) text += ", then banned for " + duration_text(rule->ban);
  return text;
}

}  // namespace penstock::config
