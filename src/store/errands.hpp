#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <vector>

#include "debts.hpp"
#include "router.hpp"

namespace penstock::store {

/// The calls to Redis that no request waits for: settlements, leases, and the debts of an outage.
class Errands {
 public:
  Errands(net::Loop& loop, Shared::Parts& shared, Router& router);

  /// Sends the item now, or once its server is back.
  void send(Op op, const Item& item);
  /// Records `item.figure` as admitted without Redis.
  void owe(const Item& item, Time now);
  /// Sends what is owed on the job's keys, so that it arrives before the job.
  void pay_ahead_of(const Job& job);

  std::uint64_t new_lease() { return ++last_lease_; }
  /// Renews the charge's lease until it is released. One that Redis has not granted is added when it is back.
  void hold(const limit::Charge& charge);
  void release(const limit::Charge& charge);

  /// The router hands each of these jobs back here.
  void take_back(JobPtr job);
  net::Task<> flush();

 private:
  struct Lease {
    std::shared_ptr<const limit::Rule> rule;
    limit::Digest client;
    std::uint16_t slot = 0;
    bool maybe_in_redis = false;
    Clock::time_point renew_at;
  };

  net::Task<> run();
  /// Returns whether more could be sent at once.
  bool send_what_is_due();
  void renew_leases();
  void submit(JobPtr job);

  net::Loop& loop_;
  Shared::Parts& shared_;
  Router& router_;
  Debts debts_;
  std::vector<JobPtr> backlog_;
  boost::unordered_flat_map<std::uint64_t, Lease> leases_;
  std::uint64_t last_lease_;
  std::size_t under_way_ = 0;
  net::Event all_back_;
  net::Task<> runner_;
};

/// A job of one item, which keeps the item's rule alive.
JobPtr single_job(Op op, std::uint16_t slot, const Item& item);

}  // namespace penstock::store
