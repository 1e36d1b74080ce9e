#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "penstock/base/time.hpp"

namespace penstock::replay {

struct Visit {
  Time time;
  std::uint32_t client;
  std::uint32_t shape;
};

/// One figure for each client, in ascending order.
using Figures = std::vector<std::int64_t>;

// Both take visits sorted by client and then by time.
/// The most requests that each client made in any stretch of `period`.
Figures peaks_within(std::span<const Visit> visits, Micros period);
/// The least burst with which each client would pass a token bucket of `per_minute`.
Figures bursts_needed(std::span<const Visit> visits, std::int64_t per_minute);

/// How to turn clients' figures into a limit.
struct Caution {
  std::int64_t least;   ///< No limit is set lower, however quiet the log.
  int surely_ordinary;  ///< The percentage of clients that is never taken for outliers.
};

/// A limit, and what it rests on.
struct Estimate {
  std::int64_t limit = 0;
  std::int64_t median = 0;
  std::int64_t ordinary = 0;  ///< The 99th percentile, outliers left out.
  std::int64_t highest = 0;
  std::size_t outliers = 0;
  bool is_least = false;  ///< The traffic alone would have given less.
};

/// A round number, at least twice what ordinary clients reach. Outliers are the clients above the first wide
/// gap in the ranking; however many requests they made, they move nothing. `figures` is not empty.
Estimate estimate(const Figures& figures, Caution caution);

}  // namespace penstock::replay
