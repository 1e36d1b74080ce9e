#pragma once

#include <chrono>

namespace penstock {

using Micros = std::chrono::microseconds;
/// Wall-clock time, as limits count it.
using Time = std::chrono::sys_time<Micros>;
/// Monotonic time, for deadlines and durations.
using Clock = std::chrono::steady_clock;

inline Time wall_now() { return std::chrono::floor<Micros>(std::chrono::system_clock::now()); }

inline Micros time_until(Clock::time_point deadline) {
  return std::chrono::ceil<Micros>(deadline - Clock::now());
}

/// Rounded up, so that a client that waits this long has waited enough.
constexpr std::int64_t whole_seconds(Micros span) {
  return std::chrono::ceil<std::chrono::seconds>(span).count();
}

}  // namespace penstock
