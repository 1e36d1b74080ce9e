#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "penstock/limit/ticket.hpp"

/// The algorithms, as functions of a state, a rule and a time. Every kind of state has these members:
///
/// - `advance` brings it up to `now` under the rule, and comes before any other call. It returns whether
///   the result must be kept even if nothing is spent, as after a change of the rule.
/// - `room` is the highest cost that fits. It is negative once overdrawn.
/// - `spend` adds to what is used, whether or not it fits.
/// - `receipt` describes the charge just made, and `refund` undoes at most what is left of that charge.
/// - `wait` is the time until a cost that does not fit does.
/// - `fresh_at` is when it will equal an unused counter.
namespace penstock::limit {

/// An overdraft stops growing here, so that it fits the stored format.
inline constexpr std::int64_t max_used = (std::int64_t{1} << 40) - 1;
/// Stands for any longer time.
inline constexpr Micros forever = std::chrono::days(36'500);

/// token_bucket and leaky_bucket. Its level is `used - remainder / period`, so that nothing is rounded.
struct Bucket {
  std::int64_t used = 0;
  std::int64_t remainder = 0;
  Time at;
  std::int64_t count = 0;  ///< With `period`, the rate that it was last given.
  Micros period{};
  Time born;  ///< When it was last empty. Kept only for rules that settle.

  /// The highest level that a rule admits: `whole + part / period`.
  struct Ceiling {
    std::int64_t whole = 0;
    std::int64_t part = 0;
  };
  static Ceiling ceiling(const Rule& rule);
  /// The level above which a charge is a turn in a queue.
  static std::int64_t queue_level(const Rule& rule);

  bool advance(const Rule& rule, Time now);
  [[nodiscard]] std::int64_t room(const Rule& rule, Time now) const;
  void spend(const Rule& rule, std::int64_t amount, Time now);
  [[nodiscard]] Receipt receipt() const { return {.at = at, .used = used, .remainder = remainder}; }
  void refund(const Rule& rule, const Receipt& receipt, std::int64_t cost, std::int64_t amount);
  [[nodiscard]] Micros wait(const Rule& rule, std::int64_t cost, Time now) const;
  [[nodiscard]] Time fresh_at(const Rule& rule) const;
  /// Until the turn of the charge just made.
  [[nodiscard]] Micros delay(const Rule& rule, std::int64_t cost) const;

  bool operator==(const Bucket&) const = default;
};

/// fixed_window, sliding_window and quota.
struct Window {
  std::int64_t used = 0;
  std::int64_t previous = 0;  ///< Used in the window before. Only a sliding window keeps it.
  Time start;
  Time end;
  Time at;    ///< The last charge, which places `used` in time when the period changes.
  Time born;  ///< The first charge.

  bool advance(const Rule& rule, Time now);
  [[nodiscard]] std::int64_t room(const Rule& rule, Time now) const;
  void spend(const Rule& rule, std::int64_t amount, Time now);
  [[nodiscard]] Receipt receipt() const { return {.at = at}; }
  void refund(const Rule& rule, const Receipt& receipt, std::int64_t cost, std::int64_t amount);
  [[nodiscard]] Micros wait(const Rule& rule, std::int64_t cost, Time now) const;
  [[nodiscard]] Time fresh_at(const Rule& rule) const;

  bool operator==(const Window&) const = default;
};

/// sliding_log.
struct Log {
  struct Entry {
    Time at;
    std::int64_t cost = 0;
  };

  std::int64_t used = 0;
  Micros period{};
  std::vector<Entry> entries;  ///< Oldest first.
  std::size_t first = 0;       ///< Those before it have left.

  bool advance(const Rule& rule, Time now);
  [[nodiscard]] std::int64_t room(const Rule& rule, Time /*now*/) const { return rule.count - used; }
  void spend(const Rule& rule, std::int64_t amount, Time now);
  [[nodiscard]] Receipt receipt() const { return {.at = newest()}; }
  void refund(const Rule& rule, const Receipt& receipt, std::int64_t cost, std::int64_t amount);
  [[nodiscard]] Micros wait(const Rule& rule, std::int64_t cost, Time now) const;
  [[nodiscard]] Time fresh_at(const Rule& rule) const;
  [[nodiscard]] Time newest() const { return used == 0 ? Time{} : entries.back().at; }
};

/// in_flight.
struct Slots {
  std::int64_t used = 0;
  Time born;  ///< When the last time with none taken ended.

  bool advance(const Rule& /*rule*/, Time /*now*/) { return false; }
  [[nodiscard]] std::int64_t room(const Rule& rule, Time /*now*/) const { return rule.count - used; }
  void spend(const Rule& rule, std::int64_t amount, Time now);
  [[nodiscard]] Receipt receipt() const { return {.at = born}; }
  void refund(const Rule& rule, const Receipt& receipt, std::int64_t cost, std::int64_t amount);
  [[nodiscard]] Micros wait(const Rule& /*rule*/, std::int64_t /*cost*/, Time /*now*/) const {
    return std::chrono::seconds(1);
  }
  [[nodiscard]] Time fresh_at(const Rule& /*rule*/) const { return used == 0 ? Time{} : Time::max(); }
};

/// Stands beside the counter of a rule that bans. It has no room while the ban holds.
struct Ban {
  std::int64_t used = 0;  ///< Charged and not yet settled. It may be refunded, so it earns no ban.
  Time used_until;        ///< When to give up on a settlement, as after a crash.
  Time since;
  Time until;

  /// How long a rule's charges may stay unsettled. Zero if it does not settle.
  static Micros patience(const Rule& rule);

  bool advance(const Rule& rule, Time now);
  [[nodiscard]] std::int64_t room(const Rule& /*rule*/, Time now) const {
    return now < until ? -1 : max_used;
  }
  void spend(const Rule& rule, std::int64_t amount, Time now);
  [[nodiscard]] Receipt receipt() const { return {}; }
  void refund(const Rule& rule, const Receipt& receipt, std::int64_t cost, std::int64_t amount);
  [[nodiscard]] Micros wait(const Rule& /*rule*/, std::int64_t /*cost*/, Time now) const {
    return until - now;
  }
  [[nodiscard]] Time fresh_at(const Rule& rule) const;
  /// Starts the ban, and says so, if the counter would fall short even without the unsettled charges.
  bool accuse(const Rule& rule, std::int64_t shortfall, Time now);

  bool operator==(const Ban&) const = default;
};

/// What one key holds.
struct State : std::variant<Bucket, Window, Log, Slots, Ban> {
  using variant::variant;
};

/// Names a kind of state in a key, so that a change of algorithm never reads another's.
enum class Shape : char { bucket = 'b', window = 'w', log = 'l', slots = 's', ban = 'x' };

Shape shape_of(const Rule& rule);
inline bool bans(const Rule& rule) { return rule.ban > Micros::zero() && !rule.shadow; }
/// What a charge takes from its counter: `in_flight` ignores the cost.
inline std::int64_t amount_of(const Charge& charge) {
  return charge.rule->algorithm == Algorithm::in_flight ? 1 : charge.cost;
}

/// What stays charged once a request has come to `final_cost`. A slot is given back whatever that is, and so
/// is what a ban holds as unsettled.
std::int64_t kept_of(Shape shape, std::int64_t final_cost);

State fresh_state(Shape shape);
bool advance(State& state, const Rule& rule, Time now);
std::int64_t room(const State& state, const Rule& rule, Time now);
void spend(State& state, const Rule& rule, std::int64_t amount, Time now);
std::int64_t used(const State& state);
/// Refunds or overdraws, so that `kept` stays of the charge.
void settle(State& state, const Charge& charge, std::int64_t kept, Time now);

/// Fills in the charge's verdict, and its receipt if it was `spent`, from the state after the decision.
void judge(Charge& charge, const State& state, bool spent, Time now);
/// Adds a ban to the verdict, if it holds.
void judge_ban(Charge& charge, const Ban& ban, Time now);
/// Fills in the ticket's outcome and times from its verdicts.
void conclude(Ticket& ticket, bool admitted, Time now);

}  // namespace penstock::limit
