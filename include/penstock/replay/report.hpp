#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "penstock/replay/log.hpp"

namespace penstock::replay {

/// A span of log time.
struct Span {
  Time first = Time::max();
  Time last = Time::min();

  [[nodiscard]] bool empty() const { return first > last; }
  void cover(Time time) {
    first = std::min(first, time);
    last = std::max(last, time);
  }
};

/// The most that one client asked of a limit in one period, refused requests included.
struct Peak {
  std::int64_t demand = 0;
  std::int64_t allowance = 0;  ///< On that client's plan.
  std::uint64_t rank = 0;      ///< 1 for the busiest client.
};

/// For a shadow limit, `refused` is what it would have refused.
struct LimitReport {
  std::string name;
  std::string rule;  ///< Its own numbers, in words.
  bool shadow = false;
  std::uint64_t requests = 0;
  std::uint64_t refused = 0;
  std::uint64_t delayed = 0;
  std::uint64_t clients_refused = 0;
  Span refusals;
  std::vector<std::string> lacks;  ///< What the log would have to hold for these figures to be right.
  std::vector<Peak> peaks;         ///< A sample of the ranking, dense at its top. Only if asked for.
};

struct RouteReport {
  std::string match;  ///< Empty for requests that match no route.
  std::uint64_t requests = 0;
  std::uint64_t refused = 0;
};

/// A named consumer, or else an address.
struct ClientReport {
  std::string name;
  std::uint64_t requests = 0;
  std::uint64_t refused = 0;
  std::uint64_t shadow_refused = 0;
  std::vector<std::string> limits;  ///< Those that refused it, in earnest or in shadow.
  Span refusals;
};

struct Timeline {
  struct Slot {
    std::uint64_t requests = 0;
    std::uint64_t refused = 0;
    std::uint64_t shadow_refused = 0;
  };
  Time start;
  Micros step{};
  std::vector<Slot> slots;
};

/// What a policy would have done to the logged traffic.
struct Report {
  Reading reading;
  Span span;
  std::uint64_t requests = 0;  ///< allowed + refused + rejected.
  std::uint64_t allowed = 0;
  std::uint64_t refused = 0;
  std::uint64_t rejected = 0;        ///< Turned away before any limit was asked.
  std::uint64_t delayed = 0;         ///< Among the allowed.
  std::uint64_t shadow_refused = 0;  ///< Among the allowed.
  Micros longest_delay{};
  std::uint64_t clients = 0;
  std::uint64_t clients_refused = 0;
  std::vector<LimitReport> limits;
  std::vector<RouteReport> routes;         ///< Those with requests, most refused first.
  std::vector<ClientReport> most_refused;  ///< At most 100.
  Timeline timeline;
  std::vector<std::string> notes;
};

std::string to_text(const Report& report);
std::string to_json(const Report& report);
/// A page that needs no other file.
std::string to_html(const Report& report);

}  // namespace penstock::replay
