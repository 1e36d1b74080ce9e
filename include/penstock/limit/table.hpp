#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "penstock/limit/ticket.hpp"

namespace penstock::limit {

struct State;

/// The counters held in this process. Exact across threads.
class Table {
 public:
  explicit Table(std::size_t max_keys);
  ~Table();

  /// Makes all of the ticket's charges or none, and fills in its verdicts and outcome.
  void admit(Ticket& ticket, Time now);
  /// Ends an admitted charge at its final cost, or frees its `in_flight` slot. Once per charge.
  void settle(const Charge& charge, std::int64_t final_cost, Time now);
  /// Fills in the charge's verdict, and changes nothing.
  void inspect(Charge& charge, Time now);
  /// Forgets the charge's counter and lifts its ban.
  void reset(const Charge& charge);

  /// Keeps what Redis said of a client's counter or ban at `now`, unless something newer is kept.
  void mirror(const Rule& rule, const Digest& client, const State& state, Time now);
  /// Refuses the ticket if what was mirrored within `max_age` shows that Redis would.
  bool refuse_from_mirror(Ticket& ticket, Time now, Micros max_age);
  /// Takes an `in_flight` slot that Redis has granted, so that an outage finds it taken.
  void occupy(Charge& charge, Time now);

  struct Stats {
    std::size_t keys = 0;                 ///< Expired ones count until their room is used again.
    std::uint64_t evicted = 0;            ///< Dropped for room before they had expired.
    std::uint64_t evicted_exhausted = 0;  ///< Those among them that had nothing left.
  };
  [[nodiscard]] Stats stats() const;

 private:
  struct Shards;
  std::unique_ptr<Shards> shards_;
};

}  // namespace penstock::limit
