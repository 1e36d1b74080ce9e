#include "debts.hpp"

namespace penstock::store {
namespace {

/// So that a flood of addresses against a rate leaves room for the quotas, which are what customers pay for.
constexpr std::size_t share_of_rates = 8;
constexpr std::size_t least_room = 1024;

}  // namespace

bool Debts::add(std::uint16_t slot, const Item& item, Time now) {
  const bool is_quota = item.rule->algorithm == limit::Algorithm::quota;
  const std::size_t room = std::max(is_quota ? capacity_ : capacity_ / share_of_rates, least_room);
  if (size_ >= room && now >= next_cleaning_) drop_faded(now);

  Ledger& ledger = by_slot_[slot];
  auto found = ledger.find(item.key());
  if (found == ledger.end()) {
    if (size_ >= room) return false;
    found = ledger.emplace(item.key(), Debt{.state = limit::fresh_state(item.shape)}).first;
    ++size_;
  }
  Debt& debt = found->second;
  if (debt.rule.get() != item.rule) debt.rule = item.rule->shared_from_this();
  limit::advance(debt.state, *debt.rule, now);
  limit::spend(debt.state, *debt.rule, item.figure, now);
  return true;
}

void Debts::drop_faded(Time now) {
  next_cleaning_ = now + std::chrono::seconds(10);
  for (auto& [slot, ledger] : by_slot_) {
    size_ -= boost::unordered::erase_if(ledger, [now](auto& entry) {
      limit::advance(entry.second.state, *entry.second.rule, now);
      return limit::used(entry.second.state) == 0;
    });
  }
}

JobPtr Debts::payment(std::uint16_t slot, const KeyId& key, Debt& debt, Time now) {
  limit::advance(debt.state, *debt.rule, now);
  if (limit::used(debt.state) == 0) return nullptr;

  JobPtr job(new Job(Op::add, slot));
  job->items.push_back({.rule = debt.rule.get(),
                        .client = key.client,
                        .shape = limit::shape_of(*debt.rule),
                        .amount = 1,
                        .figure = limit::used(debt.state),
                        .receipt = std::visit([](const auto& held) { return held.receipt(); }, debt.state)});
  job->rule = std::move(debt.rule);
  return job;
}

JobPtr Debts::take(std::uint16_t slot, const Item& item, Time now) {
  const auto ledger = by_slot_.find(slot);
  if (ledger == by_slot_.end()) return nullptr;
  const auto found = ledger->second.find(item.key());
  if (found == ledger->second.end()) return nullptr;

  JobPtr job = payment(slot, found->first, found->second, now);
  ledger->second.erase(found);
  --size_;
  return job;
}

std::vector<JobPtr> Debts::take_some(std::size_t most,
                                     const std::function<std::optional<Time>(std::uint16_t)>& clock) {
  std::vector<JobPtr> jobs;
  for (auto next = by_slot_.begin(); next != by_slot_.end() && jobs.size() < most;) {
    auto& [slot, ledger] = *next;
    const std::optional<Time> now = clock(slot);
    for (auto debt = ledger.begin(); now && debt != ledger.end() && jobs.size() < most; --size_) {
      if (JobPtr job = payment(slot, debt->first, debt->second, *now)) jobs.push_back(std::move(job));
      ledger.erase(debt++);
    }
    next = ledger.empty() ? by_slot_.erase(next) : std::next(next);
  }
  return jobs;
}

}  // namespace penstock::store
