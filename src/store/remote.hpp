#pragma once

#include <boost/container/small_vector.hpp>

#include "errands.hpp"

namespace penstock::store {

/// One thread's counting in Redis, and in the local table while Redis fails.
class Store::Remote {
 public:
  Remote(net::Loop& loop, Shared::Parts& shared);

  net::Task<> admit(limit::Ticket& ticket);
  void settle(const limit::Charge& charge, std::int64_t final_cost);
  net::Task<> flush() { return errands_.flush(); }

  /// Runs a peek or a reset on the charge's counter and ban.
  net::Task<net::Result<limit::Verdict>> operate(Op op, limit::Charge charge);
  net::Task<net::Result<redis::Reply>> call_overrides(std::vector<std::string> arguments);

 private:
  /// A ticket's jobs: one, except in a Cluster.
  using Jobs = boost::container::small_vector<JobPtr, 3>;

  bool refuse_from_mirror(limit::Ticket& ticket);
  void start(limit::Ticket& ticket, Jobs& jobs);
  void split(Jobs& jobs, std::size_t index);
  limit::Outcome fall_back(limit::Ticket& ticket, const Jobs& jobs, limit::Outcome outcome);
  void keep_local_charge(const limit::Charge& charge, Time now);
  void confirm_charges(const limit::Ticket& ticket, const Jobs& jobs);
  net::Task<> take_back_charges(limit::Ticket& ticket, const Jobs& jobs);
  void finish(limit::Ticket& ticket, const Jobs& jobs, limit::Outcome outcome);
  net::Wait end_of(Job& job) { return {loop_, job.waiting, net::no_timeout}; }
  net::Task<> run(JobPtr job);

  net::Loop& loop_;
  Shared::Parts& shared_;
  limit::Table& table_;
  Tallies& tallies_;
  Router router_;
  Errands errands_;
  Clock::time_point refusals_until_;  ///< Until then, the mirror is worth asking first.
  limit::Ticket local_;
};

}  // namespace penstock::store
