#pragma once

#include <cctz/time_zone.h>

#include <cstdint>
#include <memory>
#include <string>

#include "penstock/base/time.hpp"

namespace penstock::limit {

enum class Algorithm : std::uint8_t {
  token_bucket,
  leaky_bucket,
  fixed_window,
  sliding_window,
  sliding_log,
  quota,
  in_flight,
};

enum class Calendar : std::uint8_t { day, week, month };

enum class OnFailure : std::uint8_t { local, allow, deny };

/// The largest count, burst, queue or cost, and the longest period, ban or delay. Up to these, the
/// arithmetic is exact in C++ and in Lua.
inline constexpr std::int64_t max_count = 1'000'000'000'000;
inline constexpr Micros max_period = std::chrono::days(366);
/// A sliding log keeps an entry per request, and `in_flight` a lease.
inline constexpr std::int64_t max_entries = 1'000'000;
inline constexpr std::size_t max_name_length = 64;

/// What one limit allows on one plan. Immutable, and always owned by a shared_ptr, so that work which
/// outlives a configuration can keep it.
struct Rule : std::enable_shared_from_this<Rule> {
  std::string name;         ///< Letters, digits, `-`, `_` and `.`. With the client, it names the counter.
  std::uint32_t index = 0;  ///< The limit's place in its policy.
  Algorithm algorithm = Algorithm::token_bucket;
  std::int64_t count = 0;  ///< N: per period, per calendar period, or at a time. At least 1.
  Micros period{};         ///< Whole seconds.
  std::int64_t burst = 0;  ///< token_bucket.
  std::int64_t queue = 0;  ///< leaky_bucket.
  Micros max_delay{};      ///< token_bucket and leaky_bucket.
  Calendar calendar = Calendar::day;
  cctz::time_zone zone = cctz::utc_time_zone();
  Micros ban{};  ///< Zero: none.
  bool shadow = false;
  bool settles = false;  ///< The response decides the final cost: `count:` or `charge:`.
  OnFailure on_failure = OnFailure::local;

  /// The most that can be spent at once, and so the highest cost that can ever fit.
  [[nodiscard]] std::int64_t capacity() const;
};

}  // namespace penstock::limit
