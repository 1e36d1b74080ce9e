#include "penstock/limit/table.hpp"

#include <bit>
#include <boost/container/small_vector.hpp>
#include <cstring>
#include <random>
#include <span>

#include "exact.hpp"
#include "shard.hpp"

namespace penstock::limit {
namespace {

constexpr std::size_t most_shards = 64;  // One bit of a mask each.
/// Enough that the shards fill evenly, so that a full one means a nearly full table.
constexpr std::size_t least_shard_size = 8192;

std::uint64_t mix(std::uint64_t value) {
  const Wide product = Wide{static_cast<std::int64_t>(value)} * 0x1e3779b97f4a7c15;
  return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
}

/// One state while a call works on it.
struct Place {
  Shard* shard = nullptr;
  Key key;
  Entry* entry = nullptr;
  State copy;
  bool in_place = false;
  bool changed = false;
  bool spent = false;

  State& state() { return in_place ? entry->state : copy; }

  /// Works on a copy, as a refusal leaves no trace. A log is too large for that, and only drops what has
  /// left.
  void open(const Rule& rule, Shape shape, Time now) {
    entry = shard->find(key);
    in_place = entry != nullptr && shape == Shape::log;
    if (!in_place) copy = entry != nullptr ? entry->state : fresh_state(shape);
    changed = advance(state(), rule, now);
  }

  void keep(const Rule& rule, std::int64_t amount, Time now) {
    if (entry == nullptr) entry = &shard->insert(key, now);
    if (!in_place) entry->state = std::move(copy);
    entry->mirrored = 0;
    entry->appraise(rule, amount, now);
    changed = false;
  }
};

/// Whether a refusal that Redis gave still stands when the mirror gives it too.
bool refusal_lasts(const Charge& charge, const State& state) {
  const Rule& rule = *charge.rule;
  if (rule.settles || bans(rule)) return false;
  // Of a log, the mirror knows only the entry that had to leave for the last cost seen.
  const Log* log = std::get_if<Log>(&state);
  return log == nullptr ||
         (log->used > 0 && log->entries[log->first].cost == log->used + charge.cost - rule.count);
}

}  // namespace

struct Table::Shards {
  explicit Shards(std::size_t max_keys)
      : all(std::bit_floor(std::clamp<std::size_t>(max_keys / least_shard_size, 1, most_shards))) {
    for (std::size_t i = 0; i < all.size(); ++i) {
      all[i].set_capacity(std::max<std::size_t>((max_keys + i) / all.size(), 1));
    }
  }

  [[nodiscard]] Key client_key(const Digest& client) const {
    std::array<std::uint64_t, 2> words{};
    std::memcpy(words.data(), client.bytes.data(), sizeof words);
    return {.hash = mix(mix(words[0] ^ seed) ^ words[1]), .rest = words[1]};
  }

  /// All of a client's limits share a shard, so that most requests take one lock.
  [[nodiscard]] std::size_t shard_index(const Key& client) const { return client.hash & (all.size() - 1); }

  void locate(Place& place, const Rule& rule, Shape shape, const Digest& client) {
    place.key = client_key(client);
    place.shard = &all[shard_index(place.key)];
    const std::uint64_t limit = std::hash<std::string>{}(rule.name) + static_cast<std::uint64_t>(shape);
    place.key.hash = mix(place.key.hash ^ limit);
  }

  class Work;

  std::vector<Shard> all;
  /// Unknown to clients, so that none can choose identities that collide.
  std::uint64_t seed = std::uint64_t{std::random_device{}()} << 32 | std::random_device{}();
};

/// The states of some charges, locked and brought up to one time.
class Table::Shards::Work {
 public:
  Work(Shards& shards, std::span<const Charge> charges, Time now) : shards_(shards), now_(now) {
    for (const Charge& charge : charges) {
      add(charge, shape_of(*charge.rule));
      if (bans(*charge.rule)) add(charge, Shape::ban);
    }
    // Every thread locks in the same order.
    for (std::uint64_t rest = locked_; rest != 0; rest &= rest - 1) shard(rest).mutex.lock();
  }
  Work(const Work&) = delete;
  Work& operator=(const Work&) = delete;
  ~Work() {
    for (std::uint64_t rest = locked_; rest != 0; rest &= rest - 1) shard(rest).mutex.unlock();
  }

  /// The ban of a charge follows its counter.
  struct Step : Place {
    Step(const Charge& of, Shape kind) : charge(&of), shape(kind) {}
    [[nodiscard]] const Rule& rule() const { return *charge->rule; }
    [[nodiscard]] std::int64_t amount() const { return amount_of(*charge); }

    const Charge* charge;
    Shape shape;
    std::int64_t shortfall = 0;  ///< Above zero if the charge does not fit.
  };

  std::span<Step> open() {
    for (Step& step : steps_) {
      step.open(step.rule(), step.shape, now_);
      step.shortfall = step.amount() - room(step.state(), step.rule(), now_);
    }
    return steps();
  }

  std::span<Step> steps() { return {steps_.data(), steps_.size()}; }

  void judge_all(std::span<Charge> charges) {
    Step* step = steps_.data();
    for (Charge& charge : charges) {
      judge(charge, step->state(), step->spent, now_);
      if (bans(*charge.rule)) judge_ban(charge, std::get<Ban>((++step)->state()), now_);
      ++step;
    }
  }

  void keep_changes() {
    // New keys come last, as each may take the place of an entry that another step points to.
    for (const bool is_new : {false, true}) {
      for (Step& step : steps_) {
        if (step.changed && (step.entry == nullptr) == is_new) step.keep(step.rule(), step.amount(), now_);
      }
    }
  }

 private:
  void add(const Charge& charge, Shape shape) {
    Step& step = steps_.emplace_back(charge, shape);
    shards_.locate(step, *charge.rule, shape, charge.client);
    locked_ |= std::uint64_t{1} << (step.shard - shards_.all.data());
  }
  Shard& shard(std::uint64_t mask) { return shards_.all[static_cast<std::size_t>(std::countr_zero(mask))]; }

  Shards& shards_;
  Time now_;
  boost::container::small_vector<Step, 8> steps_;
  std::uint64_t locked_ = 0;
};

Table::Table(std::size_t max_keys) : shards_(std::make_unique<Shards>(max_keys)) {}
Table::~Table() = default;

void Table::admit(Ticket& ticket, Time now) {
  Shards::Work work(*shards_, ticket.charges, now);
  const auto steps = work.open();
  const bool admitted =
      std::ranges::all_of(steps, [](const auto& step) { return step.shortfall <= 0 || step.rule().shadow; });

  for (std::size_t i = 0; i < steps.size(); ++i) {
    auto& step = steps[i];
    const bool is_ban = step.shape == Shape::ban;
    if (admitted && step.shortfall <= 0) {
      spend(step.state(), step.rule(), step.amount(), now);
      step.spent = true;
      step.changed |= step.amount() > 0 && (!is_ban || step.rule().settles);
    } else if (is_ban) {
      step.changed |= std::get<Ban>(step.state()).accuse(step.rule(), steps[i - 1].shortfall, now);
    }
  }
  work.judge_all(ticket.charges);
  work.keep_changes();
  conclude(ticket, admitted, now);
}

void Table::settle(const Charge& charge, std::int64_t final_cost, Time now) {
  if (!charge.verdict.allowed) return;  // A shadow limit that would have refused was not charged.
  Shards::Work work(*shards_, {&charge, 1}, now);
  for (auto& step : work.open()) {
    limit::settle(step.state(), charge, kept_of(step.shape, final_cost), now);
    step.changed = step.entry != nullptr || used(step.state()) > 0;
  }
  work.keep_changes();
}

void Table::inspect(Charge& charge, Time now) {
  Shards::Work work(*shards_, {&charge, 1}, now);
  for (auto& step : work.steps()) {
    const Entry* entry = step.shard->find(step.key);
    step.copy = entry != nullptr ? entry->state : fresh_state(step.shape);
    advance(step.copy, step.rule(), now);
  }
  work.judge_all({&charge, 1});
}

void Table::reset(const Charge& charge) {
  Shards::Work work(*shards_, {&charge, 1}, Time{});
  for (auto& step : work.steps()) {
    Entry* entry = step.shard->find(step.key);
    if (entry != nullptr) *entry = {.key = step.key, .state = fresh_state(step.shape)};
  }
}

void Table::mirror(const Rule& rule, const Digest& client, const State& state, Time now) {
  Place place;
  shards_->locate(place, rule, std::holds_alternative<Ban>(state) ? Shape::ban : shape_of(rule), client);
  const auto seen = static_cast<std::uint64_t>(now.time_since_epoch().count());

  const std::scoped_lock lock(place.shard->mutex);
  Entry* entry = place.shard->find(place.key);
  if (entry == nullptr) entry = &place.shard->insert(place.key, now);
  if (entry->mirrored > seen) return;
  entry->state = state;
  entry->mirrored = seen & ((std::uint64_t{1} << 56) - 1);
  entry->appraise(rule, 1, now);
}

bool Table::refuse_from_mirror(Ticket& ticket, Time now, Micros max_age) {
  Shards::Work work(*shards_, ticket.charges, now);
  const auto steps = work.open();
  bool refused = false;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    auto& step = steps[i];
    if (step.shape == Shape::slots || step.entry == nullptr) return false;
    const Time mirrored{Micros(static_cast<std::int64_t>(step.entry->mirrored))};
    if (std::chrono::abs(now - mirrored) > max_age) return false;
    if (step.shortfall <= 0 || step.rule().shadow) continue;

    const bool banned = bans(step.rule()) && steps[step.shape == Shape::ban ? i : i + 1].shortfall > 0;
    if (!banned && !refusal_lasts(*step.charge, step.state())) return false;
    refused = true;
  }
  if (!refused) return false;
  work.judge_all(ticket.charges);
  conclude(ticket, false, now);
  return true;
}

void Table::occupy(Charge& charge, Time now) {
  Shards::Work work(*shards_, {&charge, 1}, now);
  auto& step = work.open().front();
  spend(step.state(), step.rule(), 1, now);
  charge.receipt.at = std::get<Slots>(step.state()).born;
  step.keep(step.rule(), 1, now);
}

Table::Stats Table::stats() const {
  Stats stats;
  for (Shard& shard : shards_->all) {
    const std::scoped_lock lock(shard.mutex);
    shard.add_to(stats);
  }
  return stats;
}

}  // namespace penstock::limit
