#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstring>
#include <memory>
#include <vector>

#include "penstock/telemetry/totals.hpp"

namespace penstock::telemetry {

/// What one thread counted under one snapshot since the last collection. It is keyed by the snapshot's
/// indexes, so that a request touches no string.
class Tally {
 public:
  explicit Tally(std::shared_ptr<const config::Config> config);

  [[nodiscard]] const config::Config* config() const { return config_.get(); }
  void count(const Report& report);
  void add_to(Totals& totals) const;
  [[nodiscard]] std::vector<RefusedClient> refused_clients() const;

 private:
  /// Whoever is refused most is almost surely among the first this many of a second.
  static constexpr std::size_t max_refused = 256;
  static constexpr std::uint32_t none = UINT32_MAX;

  struct Place {
    std::uint32_t route = none;
    std::uint32_t plan = none;
    std::uint32_t limit = none;
    bool operator==(const Place&) const = default;
  };
  struct Client {
    std::uint32_t limit;
    limit::Digest digest;
    bool operator==(const Client&) const = default;
  };
  struct Hash {
    std::size_t operator()(const Place& place) const {
      return (std::size_t{place.route} << 40) ^ (std::size_t{place.plan} << 20) ^ place.limit;
    }
    std::size_t operator()(const Client& client) const {
      std::size_t bits = 0;
      std::memcpy(&bits, client.digest.bytes.data(), sizeof bits);
      return bits + client.limit;
    }
  };
  struct Refusals {
    std::uint64_t count = 0;
    bool shadow = false;
    std::uint32_t plan = 0;
    std::string_view consumer;  ///< Into the snapshot.
    Address address;
  };

  void count_refusal(const limit::Charge& charge, const policy::Assessment& assessment);
  [[nodiscard]] std::string plan_name(std::uint32_t plan) const;
  [[nodiscard]] Totals::RouteAndPlan names_of(const Place& place) const;

  std::shared_ptr<const config::Config> config_;
  boost::unordered_flat_map<Place, ResultCounts, Hash> requests_;
  boost::unordered_flat_map<Place, DecisionCounts, Hash> decisions_;
  boost::unordered_flat_map<Client, Refusals, Hash> refused_;
  boost::unordered_flat_map<int, std::uint64_t> statuses_;
  std::vector<UpstreamTotals> upstreams_;
  Histogram duration_;
  Histogram store_time_;
  Histogram delay_;
};

}  // namespace penstock::telemetry
