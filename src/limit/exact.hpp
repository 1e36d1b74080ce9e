#pragma once

#include <algorithm>
#include <cstdint>

#include "penstock/limit/state.hpp"

namespace penstock::limit {

/// Holds any count times any number of microseconds.
__extension__ using Wide = __int128;

/// Of a dividend that is not negative, rounded down. Nearly all fit the much quicker 64-bit division.
inline Wide divide(Wide dividend, std::int64_t divisor) {
  if (dividend >> 64 != 0) return dividend / divisor;
  return static_cast<std::uint64_t>(dividend) / static_cast<std::uint64_t>(divisor);
}

inline Wide divide_up(Wide dividend, std::int64_t divisor) { return divide(dividend + divisor - 1, divisor); }

inline std::int64_t at_most(Wide value, std::int64_t most) {
  return static_cast<std::int64_t>(std::min<Wide>(value, most));
}

inline std::int64_t add_used(std::int64_t used, std::int64_t amount) {
  return at_most(Wide{used} + amount, max_used);
}

}  // namespace penstock::limit
