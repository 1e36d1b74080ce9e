#include "shard.hpp"

#include <algorithm>
#include <limits>

namespace penstock::limit {
namespace {

/// Rounded down.
std::uint32_t unix_seconds(Time time) {
  const auto seconds = time.time_since_epoch() / std::chrono::seconds(1);
  return static_cast<std::uint32_t>(
      std::clamp<std::int64_t>(seconds, 0, std::numeric_limits<std::uint32_t>::max()));
}

std::uint32_t unix_seconds_up(Time time) {
  return unix_seconds(std::min(time, Time(2 * forever)) + std::chrono::seconds(1) - Micros(1));
}

/// Keeps the `count` entries of lowest rank, the lowest last.
void keep_lowest(std::vector<Entry*>& entries, std::size_t count, auto rank) {
  const auto end = entries.begin() + static_cast<std::ptrdiff_t>(std::min(count, entries.size()));
  std::ranges::nth_element(entries, end, {}, rank);
  entries = std::vector(entries.begin(), end);
  std::ranges::sort(entries, std::greater{}, rank);
}

Entry* pop(std::vector<Entry*>& entries) {
  if (entries.empty()) return nullptr;
  Entry* last = entries.back();
  entries.pop_back();
  return last;
}

}  // namespace

void Entry::appraise(const Rule& rule, std::int64_t amount, Time now) {
  std::visit(
      [&](const auto& held) {
        const std::int64_t next = std::max<std::int64_t>(amount, 1);
        expires = unix_seconds_up(held.fresh_at(rule));
        exhausted_until = held.room(rule, now) < next ? unix_seconds_up(now + held.wait(rule, next, now)) : 0;
        const std::int64_t whole = rule.algorithm == Algorithm::token_bucket ? rule.burst : rule.count;
        fullness = static_cast<std::uint8_t>(std::min<std::int64_t>(held.used * 255 / whole, 255));
      },
      state);
  // Taken slots do not come back with time.
  if (exhausted_until != 0 && std::holds_alternative<Slots>(state)) exhausted_until = expires;
}

Entry* Shard::find(const Key& key) {
  const auto found = index_.find(key);
  return found == index_.end() ? nullptr : *found;
}

Entry& Shard::insert(const Key& key, Time now) {
  const std::uint32_t seconds = unix_seconds(now);
  Entry* entry = nullptr;
  if (entries_.size() >= capacity_) {
    entry = &evict(seconds);
  } else {
    entry = find_expired(seconds);
  }
  if (entry == nullptr) {
    entry = &entries_.emplace_back();
  } else {
    index_.erase(entry);
  }
  *entry = {.key = key};
  index_.insert(entry);
  return *entry;
}

/// Looks at a few entries in turn, so that the shard grows only while most of them are in use.
Entry* Shard::find_expired(std::uint32_t now) {
  for (std::size_t looked = 0; looked < std::min<std::size_t>(4, entries_.size()); ++looked) {
    if (++hand_ >= entries_.size()) hand_ = 0;
    if (entries_[hand_].expires <= now) return &entries_[hand_];
  }
  return nullptr;
}

Entry& Shard::evict(std::uint32_t now) {
  Entry* victim = nullptr;
  while (victim == nullptr) {
    if (evictions_left_ == 0) choose_victims(now);
    victim = pop(spare_.empty() ? newcomers_ : spare_);
    if (victim != nullptr) {
      if (victim->exhausted_until > now) victim = nullptr;
    } else if (passed_over_spares_ || exhausted_.empty()) {
      evictions_left_ = 0;
    } else {
      victim = pop(exhausted_);
    }
  }
  --evictions_left_;
  newcomers_.push_back(victim);
  if (victim->expires > now) ++evicted_;
  if (victim->exhausted_until > now) ++evicted_exhausted_;
  return *victim;
}

void Shard::choose_victims(std::uint32_t now) {
  spare_.clear();
  newcomers_.clear();
  exhausted_.clear();
  for (Entry& entry : entries_) (entry.exhausted_until > now ? exhausted_ : spare_).push_back(&entry);

  evictions_left_ = entries_.size() / 16 + 1;
  passed_over_spares_ = spare_.size() > evictions_left_;
  keep_lowest(spare_, evictions_left_, [now](const Entry* entry) {
    const std::uint64_t used = entry->expires > now ? entry->fullness + 1 : 0;
    return used << 32 | entry->expires;
  });
  keep_lowest(exhausted_, evictions_left_, [](const Entry* entry) { return entry->exhausted_until; });
}

void Shard::add_to(Table::Stats& stats) const {
  stats.keys += entries_.size();
  stats.evicted += evicted_;
  stats.evicted_exhausted += evicted_exhausted_;
}

}  // namespace penstock::limit
