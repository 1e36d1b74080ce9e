#include "exact.hpp"

namespace penstock::limit {
namespace {

void drain(Bucket& bucket, Time now) {
  if (now <= bucket.at) return;
  const Wide progress = Wide{(now - bucket.at).count()} * bucket.count + bucket.remainder;
  bucket.at = now;
  if (progress >= Wide{bucket.used} * bucket.period.count()) {
    bucket.used = bucket.remainder = 0;
    return;
  }
  const Wide tokens = divide(progress, bucket.period.count());
  bucket.used -= static_cast<std::int64_t>(tokens);
  bucket.remainder = static_cast<std::int64_t>(progress - tokens * bucket.period.count());
}

void adopt_rate(Bucket& bucket, const Rule& rule) {
  if (bucket.remainder != 0) {
    const Wide scaled = Wide{bucket.remainder} * rule.period.count();
    bucket.remainder = static_cast<std::int64_t>(divide(scaled, bucket.period.count()));
  }
  bucket.count = rule.count;
  bucket.period = rule.period;
}

/// In floating point, as the script compares them.
double speed(std::int64_t count, Micros period) {
  return static_cast<double>(count) / static_cast<double>(period.count());
}

Micros time_to_level(const Bucket& bucket, std::int64_t whole, std::int64_t part = 0) {
  const Wide excess = Wide{bucket.used - whole} * bucket.period.count() - bucket.remainder - part;
  if (excess <= 0) return {};
  return Micros(at_most(divide_up(excess, bucket.count), forever.count()));
}

}  // namespace

Bucket::Ceiling Bucket::ceiling(const Rule& rule) {
  const bool leaky = rule.algorithm == Algorithm::leaky_bucket;
  const std::int64_t at_once = leaky ? 1 : rule.burst;
  if (rule.max_delay == Micros::zero()) return {.whole = at_once};

  const Wide progress = Wide{rule.max_delay.count()} * rule.count;
  const Wide turns = divide(progress, rule.period.count());
  const std::int64_t most_turns = leaky ? rule.queue : max_used - at_once;
  if (turns >= most_turns) return {.whole = at_once + most_turns};
  return {.whole = at_once + static_cast<std::int64_t>(turns),
          .part = static_cast<std::int64_t>(progress - turns * rule.period.count())};
}

std::int64_t Bucket::queue_level(const Rule& rule) {
  return rule.algorithm == Algorithm::leaky_bucket ? 0 : rule.burst;
}

bool Bucket::advance(const Rule& rule, Time now) {
  if (!rule.settles) born = {};
  if (used == 0) {
    *this = {.at = now, .count = rule.count, .period = rule.period};
    return false;
  }
  if (count == rule.count && period == rule.period) {
    drain(*this, now);
    return false;
  }
  // Nobody knows when the rate changed, so the client gets the faster one for the time since.
  if (speed(count, period) > speed(rule.count, rule.period)) drain(*this, now);
  adopt_rate(*this, rule);
  drain(*this, now);
  return true;
}

std::int64_t Bucket::room(const Rule& rule, Time /*now*/) const {
  const Ceiling top = ceiling(rule);
  return top.whole - used + (remainder + top.part >= period.count() ? 1 : 0);
}

void Bucket::spend(const Rule& rule, std::int64_t amount, Time /*now*/) {
  if (used == 0 && rule.settles) born = at;
  used = add_used(used, amount);
}

void Bucket::refund(const Rule& rule, const Receipt& receipt, std::int64_t /*cost*/, std::int64_t amount) {
  if (receipt.at < born || receipt.used > queue_level(rule)) return;

  // Tokens drain in the order of their charges, so no more is left of this one than of the level it made.
  Bucket left{receipt.used, receipt.remainder, receipt.at, count, period};
  drain(left, at);
  if (left.used > amount) left = {.used = amount};
  used -= left.used;
  remainder -= left.remainder;
  if (remainder < 0) {
    remainder += period.count();
    ++used;
  }
  if (used <= 0) used = remainder = 0;
}

Micros Bucket::wait(const Rule& rule, std::int64_t cost, Time now) const {
  const Ceiling top = ceiling(rule);
  return at - now + time_to_level(*this, top.whole - cost, top.part);
}

Time Bucket::fresh_at(const Rule& /*rule*/) const {
  return used == 0 ? Time{} : at + time_to_level(*this, 0);
}

Micros Bucket::delay(const Rule& rule, std::int64_t cost) const {
  if (cost == 0) return {};
  return time_to_level(*this, rule.algorithm == Algorithm::leaky_bucket ? cost : rule.burst);
}

}  // namespace penstock::limit
