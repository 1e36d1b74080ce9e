#include <utility>

#include "exact.hpp"

namespace penstock::limit {

bool Log::advance(const Rule& rule, Time now) {
  // An entry that has left under the old period does not come back under a longer one.
  const Time horizon = now - std::min(period, rule.period);
  while (first < entries.size() && entries[first].at <= horizon) used -= entries[first++].cost;
  if (first > entries.size() / 2) {
    entries.erase(entries.begin(), entries.begin() + static_cast<std::ptrdiff_t>(first));
    first = 0;
    if (entries.capacity() > 16 + 4 * entries.size()) entries.shrink_to_fit();
  }
  return std::exchange(period, rule.period) != rule.period && used > 0;
}

void Log::spend(const Rule& /*rule*/, std::int64_t amount, Time now) {
  const std::int64_t cost = add_used(used, amount) - used;
  if (cost == 0) return;
  entries.push_back({.at = used == 0 ? now : std::max(now, newest()), .cost = cost});
  used += cost;
}

void Log::refund(const Rule& /*rule*/, const Receipt& receipt, std::int64_t cost, std::int64_t amount) {
  const auto live = entries.begin() + static_cast<std::ptrdiff_t>(first);
  auto entry = std::ranges::upper_bound(live, entries.end(), receipt.at, {}, &Entry::at);
  while (entry != live && (--entry)->at == receipt.at) {
    if (entry->cost != cost) continue;
    used -= amount;
    entry->cost -= amount;
    if (entry->cost == 0) entries.erase(entry);
    return;
  }
}

Micros Log::wait(const Rule& rule, std::int64_t cost, Time now) const {
  if (cost > rule.count) return period;
  // Finds the entry that must leave from the nearer end, as a lowered limit may leave a long log.
  std::int64_t excess = used + cost - rule.count;
  std::int64_t kept = rule.count - cost;
  std::size_t place = 0;
  if (excess <= kept) {
    for (place = first; (excess -= entries[place].cost) > 0;) ++place;
  } else {
    for (place = entries.size() - 1; (kept -= entries[place].cost) >= 0;) --place;
  }
  return entries[place].at + period - now;
}

Time Log::fresh_at(const Rule& /*rule*/) const { return used == 0 ? Time{} : newest() + period; }

}  // namespace penstock::limit
