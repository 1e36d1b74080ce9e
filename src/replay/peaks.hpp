#pragma once

#include <deque>
#include <map>
#include <vector>

#include "numbering.hpp"
#include "penstock/limit/ticket.hpp"
#include "penstock/replay/report.hpp"

namespace penstock::replay {

/// The most that each client asked of each limit in one period: the limit's own window where it has fixed
/// ones, and otherwise any stretch of that length. For `in_flight`, at one time.
class Peaks {
 public:
  explicit Peaks(std::size_t limits) : limits_(limits) {}

  /// Decided tickets, in time order.
  void observe(const limit::Ticket& ticket, Time now);
  [[nodiscard]] std::vector<Peak> ranking(std::size_t limit) const;

 private:
  struct Demand {
    std::int64_t current = 0;
    std::int64_t highest = 0;
    std::int64_t allowance = 0;
    Time window_end;
  };
  struct Recent {
    Time leaves;
    std::int64_t cost;
    std::uint32_t client;
  };
  struct Limit {
    Numbering<limit::Digest> clients;
    std::vector<Demand> demands;
    std::map<Micros, std::deque<Recent>> recent_by_period;  ///< Plans may have periods of their own.
  };

  std::vector<Limit> limits_;
};

}  // namespace penstock::replay
