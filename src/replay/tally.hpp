#pragma once

#include <boost/container/flat_set.hpp>

#include <set>

#include "penstock/policy/policy.hpp"
#include "penstock/replay/report.hpp"
#include "tape.hpp"

namespace penstock::replay {

/// Adds up decisions into a report.
class Tally {
 public:
  /// `tape` is rewound, and not empty.
  Tally(const policy::Policy& policy, const Tape& tape);

  void count(const Event& event, const limit::Ticket& ticket);
  Report finish() &&;

 private:
  struct RefusedClient {
    std::uint64_t refused = 0;
    std::uint64_t shadow_refused = 0;
    boost::container::flat_set<std::uint32_t> limits;
    Span refusals;
  };

  /// The client's record if any limit refused it, in earnest or in shadow.
  RefusedClient* count_limits(const Event& event, const limit::Ticket& ticket);
  void rank_clients();

  const Tape& tape_;
  Report report_;
  std::vector<std::set<const limit::Rule*>> rules_applied_;  ///< By limit.
  HashMap<ClientId, RefusedClient> refused_clients_;
};

}  // namespace penstock::replay
