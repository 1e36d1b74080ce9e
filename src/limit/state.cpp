#include "penstock/limit/state.hpp"

#include "exact.hpp"

namespace penstock::limit {

std::int64_t Rule::capacity() const {
  if (algorithm == Algorithm::token_bucket) return burst;
  if (algorithm == Algorithm::leaky_bucket) return Bucket::ceiling(*this).whole;
  return count;
}

void Slots::spend(const Rule& /*rule*/, std::int64_t amount, Time now) {
  if (used == 0) born = now;
  used += amount;
}

void Slots::refund(const Rule& /*rule*/, const Receipt& receipt, std::int64_t /*cost*/, std::int64_t amount) {
  if (receipt.at == born) used -= std::min(used, amount);
}

Micros Ban::patience(const Rule& rule) {
  constexpr Micros longest = std::chrono::hours(1);
  if (!rule.settles) return {};
  return rule.period > Micros::zero() ? std::min(rule.period, longest) : longest;
}

bool Ban::advance(const Rule& rule, Time now) {
  until = std::min(until, since + rule.ban);
  if (now >= used_until) used = 0;
  return false;
}

void Ban::spend(const Rule& rule, std::int64_t amount, Time now) {
  if (!rule.settles) return;
  used = add_used(used, amount);
  used_until = now + patience(rule);
}

void Ban::refund(const Rule& /*rule*/, const Receipt& /*receipt*/, std::int64_t /*cost*/,
                 std::int64_t amount) {
  used -= std::min(used, amount);
}

Time Ban::fresh_at(const Rule& /*rule*/) const { return used > 0 ? std::max(until, used_until) : until; }

bool Ban::accuse(const Rule& rule, std::int64_t shortfall, Time now) {
  if (now < until || shortfall <= used) return false;
  since = now;
  until = now + rule.ban;
  return true;
}

Shape shape_of(const Rule& rule) {
  switch (rule.algorithm) {
    case Algorithm::token_bucket:
    case Algorithm::leaky_bucket:
      return Shape::bucket;
    case Algorithm::sliding_log:
      return Shape::log;
    case Algorithm::in_flight:
      return Shape::slots;
    default:
      return Shape::window;
  }
}

State fresh_state(Shape shape) {
  switch (shape) {
    case Shape::bucket:
      return Bucket{};
    case Shape::window:
      return Window{};
    case Shape::log:
      return Log{};
    case Shape::slots:
      return Slots{};
    default:
      return Ban{};
  }
}

bool advance(State& state, const Rule& rule, Time now) {
  return std::visit([&](auto& held) { return held.advance(rule, now); }, state);
}

std::int64_t room(const State& state, const Rule& rule, Time now) {
  return std::visit([&](const auto& held) { return held.room(rule, now); }, state);
}

void spend(State& state, const Rule& rule, std::int64_t amount, Time now) {
  if (amount > 0) std::visit([&](auto& held) { held.spend(rule, amount, now); }, state);
}

std::int64_t used(const State& state) {
  return std::visit([](const auto& held) { return held.used; }, state);
}

std::int64_t kept_of(Shape shape, std::int64_t final_cost) {
  return shape == Shape::slots || shape == Shape::ban ? 0
                                                      : std::clamp<std::int64_t>(final_cost, 0, max_count);
}

void settle(State& state, const Charge& charge, std::int64_t kept, Time now) {
  const std::int64_t charged = amount_of(charge);
  if (kept >= charged) return spend(state, *charge.rule, kept - charged, now);
  std::visit([&](auto& held) { held.refund(*charge.rule, charge.receipt, charged, charged - kept); }, state);
}

namespace {

template <class Held>
void judge_counter(Charge& charge, const Held& state, bool spent, Time now) {
  const Rule& rule = *charge.rule;
  const std::int64_t amount = amount_of(charge);
  std::int64_t left = state.room(rule, now);
  Verdict& verdict = charge.verdict;

  verdict = {.counted = true, .allowed = spent || left >= amount};
  if (!verdict.allowed) verdict.wait = state.wait(rule, amount, now);
  if (spent) charge.receipt = state.receipt();
  if constexpr (!std::is_same_v<Held, Slots>) {
    const Time fresh_at = state.fresh_at(rule);
    if (fresh_at != Time{}) verdict.reset = std::max(fresh_at - now, Micros::zero());
    verdict.window = rule.period;
  }
  if constexpr (std::is_same_v<Held, Window>) verdict.window = state.end - state.start;
  if constexpr (std::is_same_v<Held, Bucket>) {
    if (spent && !rule.shadow) verdict.delay = state.delay(rule, amount);
    // What `max_delay` adds must be waited for, so it cannot be spent at once.
    if (rule.algorithm == Algorithm::token_bucket) left = rule.burst - state.used;
  }
  verdict.remaining = std::clamp<std::int64_t>(left, 0, rule.capacity());
}

}  // namespace

void judge(Charge& charge, const State& state, bool spent, Time now) {
  std::visit([&](const auto& held) { judge_counter(charge, held, spent, now); }, state);
}

void judge_ban(Charge& charge, const Ban& ban, Time now) {
  if (now >= ban.until) return;
  Verdict& verdict = charge.verdict;
  verdict.allowed = false;
  verdict.banned = true;
  verdict.remaining = 0;
  verdict.wait = std::max(verdict.wait, ban.until - now);
  verdict.reset = std::max(verdict.reset, ban.until - now);
}

void conclude(Ticket& ticket, bool admitted, Time now) {
  ticket.outcome = admitted ? Outcome::admitted : Outcome::refused;
  ticket.now = now;
  ticket.delay = ticket.wait = {};
  for (const Charge& charge : ticket.charges) {
    if (charge.rule->shadow) continue;
    if (admitted) {
      ticket.delay = std::max(ticket.delay, charge.verdict.delay);
    } else {
      ticket.wait = std::max(ticket.wait, charge.verdict.wait);
    }
  }
}

}  // namespace penstock::limit
