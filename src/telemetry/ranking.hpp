#pragma once

#include <deque>
#include <map>
#include <tuple>
#include <vector>

#include "penstock/telemetry/totals.hpp"

namespace penstock::telemetry {

/// The clients refused most in the last five minutes, in bounded memory however many there are.
class Ranking {
 public:
  /// Begins the period that `now` is in, and forgets the old ones. Comes before add().
  void advance(Clock::time_point now);
  void add(RefusedClient client);
  [[nodiscard]] std::vector<RefusedClient> top(std::size_t count, bool shadow) const;

 private:
  using Clients = std::map<std::tuple<limit::Digest, std::string, bool>, RefusedClient>;
  struct Period {
    Clock::time_point start;
    Clients clients;
  };

  static void merge(Clients& clients, RefusedClient client);
  static std::vector<RefusedClient> worst(Clients clients, std::size_t count);

  std::deque<Period> periods_;
};

}  // namespace penstock::telemetry
