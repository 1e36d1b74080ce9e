#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "penstock/telemetry/recorder.hpp"

namespace penstock::telemetry {

/// What one limit did to one request. One that would have passed a request that another refused did nothing.
enum class Decision : std::uint8_t { admitted, refused, shadow_refused, failed_open, failed_closed };

inline constexpr std::array<std::string_view, 5> decision_names{"admitted", "refused", "shadow_refused",
                                                                "failed_open", "failed_closed"};
inline constexpr std::array<std::string_view, 5> result_names{"admitted", "refused", "unavailable", "shed",
                                                              "rejected"};
inline constexpr std::array<std::string_view, 4> fault_names{"none", "connect", "timeout", "broken"};

/// A count for each value of an enumeration.
template <class Kind, std::size_t size>
struct Counts {
  std::array<std::uint64_t, size> values{};

  std::uint64_t& operator[](Kind kind) { return values[static_cast<std::size_t>(kind)]; }
  std::uint64_t operator[](Kind kind) const { return values[static_cast<std::size_t>(kind)]; }
  Counts& operator+=(const Counts& other) {
    for (std::size_t i = 0; i < size; ++i) values[i] += other.values[i];
    return *this;
  }
};
using DecisionCounts = Counts<Decision, decision_names.size()>;
using ResultCounts = Counts<Result, result_names.size()>;

struct Histogram {
  /// Upper bounds, in microseconds. A last bucket takes the rest.
  static constexpr std::array<std::int64_t, 17> bounds{
      100,     250,     500,     1'000,     2'500,     5'000,      10'000,     25'000,     50'000,
      100'000, 250'000, 500'000, 1'000'000, 2'500'000, 10'000'000, 60'000'000, 600'000'000};

  Counts<std::size_t, bounds.size() + 1> buckets;  ///< Not cumulative.
  Micros sum{};

  void add(Micros span) {
    std::size_t bucket = 0;
    while (bucket < bounds.size() && span.count() > bounds[bucket]) ++bucket;
    ++buckets[bucket];
    sum += span;
  }
  Histogram& operator+=(const Histogram& other) {
    buckets += other.buckets;
    sum += other.sum;
    return *this;
  }
};

struct UpstreamTotals {
  Counts<UpstreamFault, fault_names.size()> requests;
  Histogram time;
};

/// Since the start. Keyed by names, so that figures carry on through a reload.
struct Totals {
  struct RouteAndPlan {
    std::string route;
    std::string plan;
    auto operator<=>(const RouteAndPlan&) const = default;
  };

  std::map<RouteAndPlan, ResultCounts> requests;
  std::map<std::string, std::map<RouteAndPlan, DecisionCounts>> decisions;  ///< By limit.
  std::map<int, std::uint64_t> statuses;
  std::map<std::string, UpstreamTotals> upstreams;
  Histogram duration;
  Histogram store_time;
  Histogram delay;  ///< Of requests that waited their turn.
  std::uint64_t connections_opened = 0;
  std::uint64_t connections_closed = 0;
  std::uint64_t access_lines_dropped = 0;
};

struct RefusedClient {
  std::string limit;
  limit::Digest digest;
  bool shadow = false;
  std::uint64_t refusals = 0;
  // Of its first refused request lately.
  std::string consumer;
  std::string plan;
  Address address;
};

}  // namespace penstock::telemetry
