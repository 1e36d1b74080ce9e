#pragma once

#include <bit>
#include <cstring>
#include <memory>
#include <random>
#include <string>

#include "penstock/limit/table.hpp"

/// Short ways to write rules, clients and times in tests.
namespace penstock::limit {

using namespace std::chrono_literals;

using RulePtr = std::shared_ptr<Rule>;

inline RulePtr make_rule(Algorithm algorithm, std::int64_t count, Micros period, std::string name = "limit") {
  auto rule = std::make_shared<Rule>();
  rule->name = std::move(name);
  rule->algorithm = algorithm;
  rule->count = rule->burst = count;
  rule->period = period;
  return rule;
}

inline RulePtr token_bucket(std::int64_t count, Micros period, std::int64_t burst) {
  RulePtr rule = make_rule(Algorithm::token_bucket, count, period);
  rule->burst = burst;
  return rule;
}

inline Digest client(std::uint64_t number) {
  Digest digest;
  std::memcpy(digest.bytes.data(), &number, sizeof number);
  return digest;
}

inline Ticket ticket_for(const RulePtr& rule, std::uint64_t who = 1, std::int64_t cost = 1) {
  return {.charges = {{.rule = rule.get(), .client = client(who), .cost = cost}}};
}

/// Midnight UTC, and so far ahead that Redis expires nothing dated after it.
inline constexpr Time origin{std::chrono::sys_days{std::chrono::year(2090) / 1 / 1}};

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  /// Both ends included.
  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(engine_() % static_cast<std::uint64_t>(high - low + 1));
  }
  bool one_in(std::int64_t n) { return between(1, n) == 1; }
  /// From 1 to `most`, with every order of magnitude as likely as the next.
  std::int64_t any_size(std::int64_t most) {
    const auto bits = static_cast<std::int64_t>(std::bit_width(static_cast<std::uint64_t>(most)));
    return between(1, most >> between(0, bits - 1));
  }

 private:
  std::mt19937_64 engine_;
};

/// A rule with small numbers, or now and then with any that a configuration may hold.
inline RulePtr random_rule(Dice& dice, Algorithm algorithm) {
  const bool has_entries = algorithm == Algorithm::sliding_log || algorithm == Algorithm::in_flight;
  const bool extreme = dice.one_in(4);
  const std::int64_t most = extreme ? (has_entries ? max_entries : max_count) : 12;
  const std::chrono::seconds period(dice.any_size(extreme ? whole_seconds(max_period) : 90));
  RulePtr rule = make_rule(algorithm, dice.any_size(most), period);
  rule->burst = dice.any_size(most);
  rule->queue = dice.any_size(most) - 1;
  if (algorithm == Algorithm::leaky_bucket || (algorithm == Algorithm::token_bucket && dice.one_in(3))) {
    rule->max_delay = Micros(dice.between(1, rule->period.count()));
  }
  if (algorithm == Algorithm::quota || algorithm == Algorithm::in_flight) rule->period = {};
  rule->calendar = static_cast<Calendar>(dice.between(0, 2));
  cctz::load_time_zone(dice.one_in(2) ? "America/New_York" : "Asia/Seoul", &rule->zone);
  return rule;
}

/// A pause on the scale of the rule: mostly a few turns, sometimes periods.
inline Micros random_pause(Dice& dice, const Rule& rule) {
  const Micros period = rule.period > 0s ? rule.period : rule.algorithm == Algorithm::quota ? 240h : 1s;
  if (dice.one_in(3)) return {};
  const Micros longest = dice.one_in(10) ? 2 * period : period / std::min<std::int64_t>(rule.count + 1, 20);
  return Micros(dice.between(0, std::min<Micros>(longest, 960h).count()));
}

}  // namespace penstock::limit
