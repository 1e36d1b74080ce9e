#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string_view>
#include <vector>

#include "penstock/limit/rule.hpp"

namespace penstock::limit {

/// Stands for a client everywhere but in the request itself.
struct Digest {
  std::array<char, 16> bytes{};

  [[nodiscard]] std::string_view view() const { return {bytes.data(), bytes.size()}; }
  auto operator<=>(const Digest&) const = default;
};

/// What one limit says of one request, once the whole request is charged or refused.
struct Verdict {
  bool counted = false;  ///< False if the store failed and the limit has no figures to show.
  bool allowed = true;   ///< By this limit alone. A shadow limit says what it would have done.
  bool banned = false;
  std::int64_t remaining = 0;  ///< What can be spent at once.
  Micros wait{};               ///< If not allowed: until this cost fits. A hint for `in_flight`.
  Micros reset{};              ///< Until the limit is whole again.
  Micros delay{};              ///< If allowed: until this request's turn.
  Micros window{};             ///< The period of `count`; for a quota, the current one. Zero for `in_flight`.
};

/// Lets the store find a charge again to settle it.
struct Receipt {
  enum class Origin : std::uint8_t {
    table,   ///< Made in this process alone.
    redis,   ///< Made in Redis.
    unsure,  ///< Made in this process, after Redis was asked and did not answer.
  };

  Time at;
  std::int64_t used = 0;  ///< With `remainder`, a bucket's level just after the charge.
  std::int64_t remainder = 0;
  std::uint64_t lease = 0;
  Origin origin = Origin::table;
};

struct Charge {
  const Rule* rule = nullptr;
  Digest client;
  std::int64_t cost = 1;  ///< Zero passes unless the limit is overdrawn or the client banned.
  Verdict verdict;
  Receipt receipt;
};

enum class Outcome : std::uint8_t {
  admitted,
  refused,
  unavailable,  ///< The store failed, and a limit says `on_failure: deny`.
};

/// The charges of one request, made all or not at all. No two share both rule name and client.
struct Ticket {
  std::vector<Charge> charges;

  Outcome outcome = Outcome::admitted;
  Time now;        ///< When it was decided, on the store's clock.
  Micros delay{};  ///< If admitted: the longest delay.
  Micros wait{};   ///< If refused: the longest wait.
};

/// Whether an admitted charge must be settled when its request ends.
inline bool needs_settling(const Charge& charge) {
  return charge.rule->settles || charge.rule->algorithm == Algorithm::in_flight;
}

}  // namespace penstock::limit
