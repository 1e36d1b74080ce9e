#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "penstock/limit/ticket.hpp"

namespace penstock::limit {

/// The counters held in this process. Exact across threads.
class Table {
 public:
  explicit Table(std::size_t max_keys);
  ~Table();

  /// Makes all of the ticket's charges or none, and fills in its verdicts and outcome.
  void admit(Ticket& ticket, Time now);
  /// Ends an admitted charge at its final cost, or frees its `in_flight` slot. Once per charge.
  void settle(const Charge& charge, std::int64_t final_cost, Time now);

  struct Stats {
    std::size_t keys = 0;
    std::uint64_t evicted = 0;            ///< Dropped for room before they had expired.
    std::uint64_t evicted_exhausted = 0;  ///< Those among them that had nothing left.
  };
  [[nodiscard]] Stats stats() const;

 private:
  struct Shards;
  std::unique_ptr<Shards> shards_;
};

}  // namespace penstock::limit
