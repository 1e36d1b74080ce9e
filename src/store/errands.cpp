#include "errands.hpp"

#include <spdlog/spdlog.h>

#include <random>

namespace penstock::store {
namespace {

using namespace std::chrono_literals;
using Origin = limit::Receipt::Origin;

constexpr Micros tick = 200ms;
/// Only requests that were running when the outage began have anything to settle in Redis.
constexpr std::size_t most_in_backlog = 16384;
/// Few enough that the requests queued behind them hardly notice.
constexpr std::size_t debts_at_a_time = 512;
/// A lease outlasts two renewals that are lost.
constexpr int renewals_a_lease = 3;

}  // namespace

JobPtr single_job(Op op, std::uint16_t slot, const Item& item) {
  JobPtr job(new Job(op, slot));
  job->items.push_back(item);
  job->rule = item.rule->shared_from_this();
  return job;
}

Errands::Errands(net::Loop& loop, Shared::Parts& shared, Router& router)
    : loop_(loop),
      shared_(shared),
      router_(router),
      debts_(shared.max_keys),
      last_lease_(std::uint64_t{std::random_device{}()} << 32 | std::random_device{}()),
      all_back_(loop),
      runner_(run()) {}

void Errands::submit(JobPtr job) {
  job->detached = true;
  ++under_way_;
  router_.submit(std::move(job));
}

void Errands::send(Op op, const Item& item) { submit(single_job(op, router_.slot_of(item.client), item)); }

void Errands::owe(const Item& item, Time now) {
  if (item.figure <= 0 || debts_.add(router_.slot_of(item.client), item, now)) return;
  if (shared_.overflow_warning.due()) {
    spdlog::warn("too many clients to remember during this outage: Redis will not learn what some have used");
  }
}

void Errands::pay_ahead_of(const Job& job) {
  if (debts_.empty() || !router_.is_available(job.slot)) return;
  for (const Item& item : job.items) {
    if (JobPtr payment = debts_.take(job.slot, item, router_.now(job.slot))) submit(std::move(payment));
  }
}

void Errands::hold(const limit::Charge& charge) {
  const bool granted = charge.receipt.origin == Origin::redis;
  leases_[charge.receipt.lease] = {
      .rule = charge.rule->shared_from_this(),
      .client = charge.client,
      .slot = router_.slot_of(charge.client),
      .maybe_in_redis = charge.receipt.origin != Origin::table,
      .renew_at = Clock::now() + (granted ? shared_.settings.lease / renewals_a_lease : Micros::zero())};
}

void Errands::release(const limit::Charge& charge) {
  const auto lease = leases_.find(charge.receipt.lease);
  if (lease == leases_.end()) return;
  if (lease->second.maybe_in_redis) send(Op::settle, settlement_of(charge, limit::Shape::slots, 0));
  leases_.erase(lease);
}

void Errands::renew_leases() {
  const auto now = Clock::now();
  for (auto& [id, lease] : leases_) {
    if (lease.renew_at > now || !router_.is_available(lease.slot)) continue;
    lease.renew_at = now + shared_.settings.lease / renewals_a_lease;
    lease.maybe_in_redis = true;
    const Item item{.rule = lease.rule.get(),
                    .client = lease.client,
                    .shape = limit::Shape::slots,
                    .figure = 1,
                    .receipt = {.lease = id}};
    send(Op::add, item);
  }
}

void Errands::take_back(JobPtr job) {
  if (--under_way_ == 0) all_back_.notify();
  const Item& item = job->items.front();
  const bool is_lease = item.shape == limit::Shape::slots;
  if (job->status == Job::Status::done) {
    if (!is_lease) shared_.table.mirror(*item.rule, item.client, item.state, job->now);
    return;
  }

  // Of all these, only freeing a lease does no harm if it is done twice.
  const bool may_repeat = job->status == Job::Status::not_applied ||
                          (job->status == Job::Status::unanswered && is_lease && job->op != Op::add);
  if (!may_repeat) return;
  if (job->op != Op::add) {
    if (backlog_.size() < most_in_backlog) backlog_.push_back(std::move(job));
  } else if (!is_lease) {
    owe(item, item.receipt.at);
  }
}

bool Errands::send_what_is_due() {
  renew_leases();
  for (JobPtr& job : std::exchange(backlog_, {})) submit(std::move(job));

  auto payments = debts_.take_some(debts_at_a_time, [this](std::uint16_t slot) {
    return router_.is_available(slot) ? std::optional(router_.now(slot)) : std::nullopt;
  });
  for (JobPtr& job : payments) submit(std::move(job));
  return payments.size() == debts_at_a_time;
}

net::Task<> Errands::run() {
  for (;;) {
    co_await loop_.sleep(std::min(tick, shared_.settings.lease / (2 * renewals_a_lease)));
    router_.watch_servers();
    while (send_what_is_due()) co_await all_back_.wait(10ms);
  }
}

net::Task<> Errands::flush() {
  const auto deadline = Clock::now() + std::max<Micros>(2 * shared_.settings.timeout, 1s);
  for (bool more = true; more && Clock::now() < deadline;) {
    more = send_what_is_due();
    if (under_way_ > 0) co_await all_back_.wait(time_until(deadline));
  }
}

}  // namespace penstock::store
