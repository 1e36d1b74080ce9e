#pragma once

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "penstock/limit/state.hpp"
#include "penstock/net/loop.hpp"
#include "penstock/redis/protocol.hpp"

namespace penstock::store {

/// Numbered as in lua/batch.lua.
enum class Op : std::uint8_t {
  admit = 1,
  settle,
  undo,    ///< Takes back a charge of a request that another call refused.
  add,     ///< Adds what was admitted during an outage, or renews a lease.
  accuse,  ///< Starts a ban whose counter another call found short.
  reset,
  peek,
  overrides,  ///< A call of lua/overrides.lua, with no items.
};

/// Names a key of Redis.
struct KeyId {
  limit::Digest client;
  std::uint64_t limit = 0;  ///< A hash of its name and shape.

  bool operator==(const KeyId&) const = default;
  friend std::size_t hash_value(const KeyId& key) {
    std::array<std::uint64_t, 2> words{};
    std::memcpy(words.data(), key.client.bytes.data(), sizeof words);
    return words[0] ^ words[1] ^ key.limit;
  }
};

/// The work on one key.
struct Item {
  const limit::Rule* rule = nullptr;
  limit::Digest client;
  limit::Shape shape{};
  bool spent = false;
  std::uint32_t charge = 0;  ///< Its place in its ticket.
  std::int64_t amount = 0;   ///< To charge, or once charged.
  std::int64_t figure = 0;   ///< The final cost, what to add, or the shortfall.
  limit::Receipt receipt;
  limit::State state;  ///< Afterwards.

  [[nodiscard]] KeyId key() const {
    return {client, std::hash<std::string>{}(rule->name) + static_cast<std::uint64_t>(shape)};
  }
};

/// Items that one call handles as a whole. Only `admit` has more than one.
struct Job : boost::intrusive_ref_counter<Job, boost::thread_unsafe_counter> {
  enum class Status : std::uint8_t {
    pending,
    done,
    not_applied,
    unanswered,  ///< It may have been applied, so it is never sent again.
    damaged,     ///< One of its keys holds what is not ours.
    split,       ///< Its slot is moving, and Redis takes one key at a time.
    wrong_day,   ///< Redis's clock is outside the calendar periods that were sent.
  };

  Job(Op what, std::uint16_t in_slot) : op(what), slot(in_slot) {}
  static void* operator new(std::size_t size) { return net::allocate_block(size); }
  static void operator delete(void* block, std::size_t size) { net::release_block(block, size); }

  [[nodiscard]] bool is_refused() const {
    return status == Status::done &&
           std::ranges::any_of(items, [](const Item& item) { return !item.spent && !item.rule->shadow; });
  }

  Op op;
  std::uint16_t slot;
  boost::container::small_vector<Item, 3> items;
  std::shared_ptr<const limit::Rule> rule;  ///< Keeps the rule of a job that may outlive its request.
  std::vector<std::string> arguments;       ///< For `overrides`.
  bool detached = false;                    ///< Nobody awaits it.
  bool may_be_undone = false;               ///< Another call may yet refuse its request.

  Clock::time_point queued;
  std::uint8_t attempts = 0;
  std::uint8_t run = 1;  ///< How many equal jobs, from this one on, went as one.
  bool alone = false;
  bool asking = false;
  bool with_source = false;

  Status status = Status::pending;
  Time now;            ///< Redis's, once done.
  redis::Reply reply;  ///< For `overrides`.
  std::string failure;
  net::Wait::Queue waiting;
};

using JobPtr = boost::intrusive_ptr<Job>;

inline Item item_of(const limit::Charge& charge, limit::Shape shape, std::size_t place = 0) {
  return {.rule = charge.rule,
          .client = charge.client,
          .shape = shape,
          .charge = static_cast<std::uint32_t>(place),
          .amount = limit::amount_of(charge),
          .receipt = charge.receipt};
}

/// Calls `visit` with the shape of the charge's counter, and then with that of its ban if it has one.
void for_each_shape(const limit::Charge& charge, auto visit) {
  visit(limit::shape_of(*charge.rule));
  if (limit::bans(*charge.rule)) visit(limit::Shape::ban);
}

/// Puts the item's outcome into its charge's verdict and receipt. A counter must come before its ban.
inline void judge(limit::Charge& charge, const Item& item, Time now) {
  if (const auto* ban = std::get_if<limit::Ban>(&item.state)) return limit::judge_ban(charge, *ban, now);
  limit::judge(charge, item.state, item.spent, now);
  charge.receipt.lease = item.receipt.lease;
  charge.receipt.origin = limit::Receipt::Origin::redis;
}

/// The item that ends a charge at its final cost.
inline Item settlement_of(const limit::Charge& charge, limit::Shape shape, std::int64_t final_cost) {
  Item item = item_of(charge, shape);
  item.figure = limit::kept_of(shape, final_cost);
  return item;
}

}  // namespace penstock::store
