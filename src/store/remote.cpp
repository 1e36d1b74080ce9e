#include "remote.hpp"

#include <algorithm>
#include <ranges>

namespace penstock::store {
namespace {

using namespace std::chrono_literals;
using limit::Charge;
using limit::OnFailure;
using limit::Outcome;
using limit::Shape;
using limit::Ticket;
using Origin = limit::Receipt::Origin;

/// Short enough that a reset reaches every instance within a second.
constexpr Micros refusal_memory = 750ms;

bool is_done(const JobPtr& job) { return job->status == Job::Status::done; }

bool has_failed(const JobPtr& job) { return !is_done(job) && job->status != Job::Status::split; }

/// A shadow limit never refuses.
OnFailure policy_of(const limit::Rule& rule) {
  return rule.shadow && rule.on_failure == OnFailure::deny ? OnFailure::local : rule.on_failure;
}

std::string why_failed(const Job& job) {
  if (job.status == Job::Status::damaged) return job.failure;
  return job.failure.empty() ? "Redis is unavailable" : "Redis is unavailable: " + job.failure;
}

}  // namespace

Store::Remote::Remote(net::Loop& loop, Shared::Parts& shared)
    : loop_(loop),
      shared_(shared),
      table_(shared.table),
      tallies_(shared.new_tallies()),
      router_(loop, shared, tallies_, [this](JobPtr job) { errands_.take_back(std::move(job)); }),
      errands_(loop, shared, router_) {}

net::Task<> Store::Remote::admit(Ticket& ticket) {
  if (refuse_from_mirror(ticket)) co_return;

  Jobs jobs;
  start(ticket, jobs);
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    if (jobs[i]->status == Job::Status::pending) co_await end_of(*jobs[i]);
    if (jobs[i]->status == Job::Status::split) split(jobs, i);
  }
  for (const JobPtr& job : jobs) {
    if (!is_done(job)) continue;
    for (const Item& item : job->items) {
      judge(ticket.charges[item.charge], item, job->now);
      if (item.shape != Shape::slots) table_.mirror(*item.rule, item.client, item.state, job->now);
    }
  }

  Outcome outcome = std::ranges::any_of(jobs, &Job::is_refused) ? Outcome::refused : Outcome::admitted;
  if (std::ranges::any_of(jobs, has_failed)) outcome = fall_back(ticket, jobs, outcome);
  if (jobs.size() > 1) {
    if (outcome == Outcome::admitted) {
      confirm_charges(ticket, jobs);
    } else {
      co_await take_back_charges(ticket, jobs);
    }
  }
  finish(ticket, jobs, outcome);
}

bool Store::Remote::refuse_from_mirror(Ticket& ticket) {
  if (refusals_until_ == Clock::time_point{}) return false;
  if (Clock::now() > refusals_until_) {
    refusals_until_ = {};
    return false;
  }
  const std::uint16_t slot = router_.slot_of(ticket.charges.front().client);
  if (!router_.is_available(slot)) return false;
  if (!table_.refuse_from_mirror(ticket, router_.now(slot), refusal_memory)) return false;
  tallies_.remembered_refusals.add();
  return true;
}

void Store::Remote::start(Ticket& ticket, Jobs& jobs) {
  for (std::size_t place = 0; place < ticket.charges.size(); ++place) {
    Charge& charge = ticket.charges[place];
    charge.verdict = {};
    charge.receipt = {};
    if (charge.rule->algorithm == limit::Algorithm::in_flight) charge.receipt.lease = errands_.new_lease();

    const std::uint16_t slot = router_.slot_of(charge.client);
    auto job = std::ranges::find(jobs, slot, [](const JobPtr& one) { return one->slot; });
    if (job == jobs.end()) job = jobs.emplace(jobs.end(), new Job(Op::admit, slot));
    for_each_shape(charge, [&](Shape shape) { (*job)->items.push_back(item_of(charge, shape, place)); });
  }
  for (const JobPtr& job : jobs) {
    job->may_be_undone = jobs.size() > 1;
    errands_.pay_ahead_of(*job);
    router_.submit(job);
  }
}

void Store::Remote::split(Jobs& jobs, std::size_t index) {
  const JobPtr whole = jobs[index];
  for (const Item& item : whole->items) {
    jobs.push_back(single_job(Op::admit, whole->slot, item));
    jobs.back()->alone = jobs.back()->may_be_undone = true;
    router_.submit(jobs.back());
  }
}

/// Decides the charges that Redis did not, given the outcome of those that it did.
Outcome Store::Remote::fall_back(Ticket& ticket, const Jobs& jobs, Outcome outcome) {
  tallies_.fallbacks.add();
  local_.charges.clear();
  boost::container::small_vector<std::uint32_t, 8> places;
  Time now;
  for (const JobPtr& job : jobs) {
    if (!has_failed(job)) continue;
    now = router_.now(job->slot);
    for (const Item& item : job->items) {
      Charge& charge = ticket.charges[item.charge];
      if (policy_of(*item.rule) == OnFailure::deny && outcome == Outcome::admitted) {
        outcome = Outcome::unavailable;
        if (item.shape != Shape::ban) charge.verdict.allowed = false;
      }
      if (item.shape == Shape::ban) continue;
      // A damaged key takes no debt, and one that may have been charged must not be charged twice.
      charge.receipt.origin = job->status == Job::Status::not_applied ? Origin::table : Origin::unsure;
      if (policy_of(*item.rule) != OnFailure::local) continue;
      local_.charges.push_back(charge);
      places.push_back(item.charge);
    }
  }

  if (outcome == Outcome::admitted) {
    table_.admit(local_, now);
    outcome = local_.outcome;
  } else {
    for (Charge& charge : local_.charges) table_.inspect(charge, now);
  }
  for (const auto [place, decided] : std::views::zip(places, local_.charges)) {
    Charge& charge = ticket.charges[place];
    const limit::Receipt sent = charge.receipt;
    charge = decided;
    charge.receipt.lease = sent.lease;
    charge.receipt.origin = sent.origin;
    if (outcome == Outcome::admitted && charge.verdict.allowed) keep_local_charge(charge, now);
  }
  return outcome;
}

void Store::Remote::keep_local_charge(const Charge& charge, Time now) {
  // A charge that settles is owed once its final cost is known.
  if (charge.receipt.origin != Origin::table || limit::needs_settling(charge)) return;
  errands_.owe(settlement_of(charge, limit::shape_of(*charge.rule), charge.cost), now);
}

/// Where one request took several calls, lets its charges count toward a ban, now that none is undone.
void Store::Remote::confirm_charges(const Ticket& ticket, const Jobs& jobs) {
  for (const JobPtr& job : jobs) {
    if (!is_done(job)) continue;
    for (const Item& item : job->items) {
      if (item.shape != Shape::ban || item.rule->settles) continue;
      errands_.send(Op::settle, settlement_of(ticket.charges[item.charge], Shape::ban, 0));
    }
  }
}

/// Where one request took several calls, undoes those that charged it, and starts the bans that are due.
net::Task<> Store::Remote::take_back_charges(Ticket& ticket, const Jobs& jobs) {
  Jobs follow_ups;
  std::int64_t shortfall = 0;
  for (const JobPtr& job : jobs) {
    if (!is_done(job)) continue;
    for (const Item& item : job->items) {
      const Charge& charge = ticket.charges[item.charge];
      Item undo = item_of(charge, item.shape, item.charge);
      if (item.spent) follow_ups.push_back(single_job(Op::undo, job->slot, undo));
      if (item.shape != Shape::ban) {
        shortfall = item.spent ? 0 : item.amount - limit::room(item.state, *item.rule, job->now);
      } else if (job->items.size() == 1 && shortfall > 0 && charge.verdict.counted) {
        undo.figure = shortfall;
        follow_ups.push_back(single_job(Op::accuse, job->slot, undo));
      }
    }
  }
  for (const JobPtr& job : follow_ups) router_.submit(job);
  for (const JobPtr& job : follow_ups) {
    if (job->status == Job::Status::pending) co_await end_of(*job);
    const Item& item = job->items.front();
    if (job->status == Job::Status::not_applied) errands_.send(job->op, item);
    if (!is_done(job)) continue;

    Charge& charge = ticket.charges[item.charge];
    const limit::Verdict before = charge.verdict;
    judge(charge, item, job->now);
    if (before.banned) charge.verdict = before;
    if (item.shape != Shape::slots) table_.mirror(*item.rule, item.client, item.state, job->now);
  }
}

void Store::Remote::finish(Ticket& ticket, const Jobs& jobs, Outcome outcome) {
  const Job& last = *jobs.back();
  const Time now = last.status == Job::Status::done ? last.now : router_.now(last.slot);
  limit::conclude(ticket, outcome == Outcome::admitted, now);
  ticket.outcome = outcome;
  if (outcome == Outcome::refused) refusals_until_ = Clock::now() + refusal_memory;

  for (Charge& charge : ticket.charges) {
    if (charge.rule->algorithm != limit::Algorithm::in_flight) continue;
    if (outcome == Outcome::admitted && charge.verdict.counted && charge.verdict.allowed) {
      if (charge.receipt.origin == Origin::redis) table_.occupy(charge, now);
      errands_.hold(charge);
    } else if (charge.receipt.origin == Origin::unsure) {
      errands_.send(Op::settle, settlement_of(charge, Shape::slots, 0));
    }
  }
}

void Store::Remote::settle(const Charge& charge, std::int64_t final_cost) {
  if (!charge.verdict.counted || !charge.verdict.allowed) return;
  const limit::Rule& rule = *charge.rule;
  const Shape shape = limit::shape_of(rule);
  const std::uint16_t slot = router_.slot_of(charge.client);
  const Time now = router_.now(slot);
  const Origin origin = charge.receipt.origin;

  // Otherwise Redis's answer brings the mirror up to date.
  if (shape == Shape::slots || origin != Origin::redis || !router_.is_available(slot)) {
    table_.settle(charge, final_cost, now);
  }
  if (shape == Shape::slots) return errands_.release(charge);

  Item item = settlement_of(charge, shape, final_cost);
  if (origin == Origin::redis) {
    if (item.figure != item.amount) errands_.send(Op::settle, item);
    if (limit::bans(rule)) errands_.send(Op::settle, settlement_of(charge, Shape::ban, 0));
    return;
  }
  if (origin == Origin::unsure) item.figure -= item.amount;
  errands_.owe(item, now);
}

net::Task<> Store::Remote::run(JobPtr job) {
  job->alone = true;
  router_.submit(job);
  if (job->status == Job::Status::pending) co_await end_of(*job);
}

net::Task<net::Result<limit::Verdict>> Store::Remote::operate(Op op, Charge charge) {
  const std::uint16_t slot = router_.slot_of(charge.client);
  Jobs jobs;
  for_each_shape(charge, [&](Shape shape) { jobs.push_back(single_job(op, slot, item_of(charge, shape))); });
  for (const JobPtr& job : jobs) {
    errands_.pay_ahead_of(*job);
    co_await run(job);
    if (!is_done(job)) co_return net::fail(why_failed(*job));
    judge(charge, job->items.front(), job->now);
  }
  if (op == Op::reset) table_.reset(charge);
  co_return charge.verdict;
}

net::Task<net::Result<redis::Reply>> Store::Remote::call_overrides(std::vector<std::string> arguments) {
  const JobPtr job(new Job(Op::overrides, router_.slot_of(overrides_key(shared_.settings.prefix))));
  job->arguments = std::move(arguments);
  co_await run(job);
  if (!is_done(job)) co_return net::fail(why_failed(*job));
  co_return std::move(job->reply);
}

}  // namespace penstock::store
