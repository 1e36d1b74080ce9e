#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "penstock/base/time.hpp"
#include "penstock/limit/rule.hpp"

// Quantities as people write them, in any letter case or spacing.
namespace penstock::config {

struct Rate {
  std::int64_t count = 0;
  Micros period{};

  bool operator==(const Rate&) const = default;
};

struct Quota {
  std::int64_t count = 0;
  limit::Calendar calendar = limit::Calendar::day;

  bool operator==(const Quota&) const = default;
};

/// `5`, `10,000` or `10_000`, from zero to limit::max_count.
std::optional<std::int64_t> parse_count(std::string_view text);
/// `250ms`, `1.5s`, `2 minutes` or `1h30m`, from zero to limit::max_period.
std::optional<Micros> parse_duration(std::string_view text);
/// `4096`, `64KiB` or `1MB`, in bytes. `k` and `m` alone are binary, as in nginx.
std::optional<std::int64_t> parse_size(std::string_view text);

/// `10/s`, `10r/s`, `100 per minute`, `5/15min`. Throws std::invalid_argument, saying what would be right.
Rate parse_rate(std::string_view text);
/// `1000/day`, `/week` or `/month`. Throws std::invalid_argument, saying what would be right.
Quota parse_quota(std::string_view text);

/// In the largest unit that divides it: `90s`, `15min`.
std::string duration_text(Micros span);
std::string rate_text(Rate rate);
std::string_view calendar_text(limit::Calendar calendar);
/// `10/s, burst 50`, `10000/month (Asia/Seoul)`, `2 at a time`. Null is `unlimited`.
std::string numbers_text(const limit::Rule* rule);

}  // namespace penstock::config
