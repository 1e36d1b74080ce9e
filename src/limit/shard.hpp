#pragma once

#include <boost/unordered/unordered_flat_set.hpp>
#include <deque>
#include <mutex>
#include <vector>

#include "penstock/limit/state.hpp"
#include "penstock/limit/table.hpp"

namespace penstock::limit {

/// A client's digest, mixed with the name and shape of a limit.
struct Key {
  std::uint64_t hash = 0;
  std::uint64_t rest = 0;

  bool operator==(const Key&) const = default;
};

struct Entry {
  Key key;
  State state;
  std::uint32_t expires = 0;  ///< Unix seconds, as is the next.
  std::uint32_t exhausted_until = 0;
  std::uint64_t mirrored : 56 = 0;  ///< When Redis showed this state, in Unix microseconds, or zero.
  std::uint64_t fullness : 8 = 0;   ///< The share of the limit used, in 255ths, when it was last written.

  /// Notes, after a change of state, when the entry may go and how much would be lost with it.
  void appraise(const Rule& rule, std::int64_t amount, Time now);
};

/// A bounded set of entries. Its user holds `mutex`.
class alignas(64) Shard {
 public:
  void set_capacity(std::size_t capacity) { capacity_ = capacity; }

  Entry* find(const Key& key);
  /// Adds a key that is not there. It may take the place of any other entry.
  Entry& insert(const Key& key, Time now);
  void add_to(Table::Stats& stats) const;

  std::mutex mutex;

 private:
  struct ByKey {
    using is_transparent = void;
    using is_avalanching = void;
    static const Key& key_of(const Key& key) { return key; }
    static const Key& key_of(const Entry* entry) { return entry->key; }
    std::size_t operator()(const auto& one) const { return key_of(one).hash; }
    bool operator()(const auto& a, const auto& b) const { return key_of(a) == key_of(b); }
  };

  Entry* find_expired(std::uint32_t now);
  Entry& evict(std::uint32_t now);
  void choose_victims(std::uint32_t now);

  std::size_t capacity_ = 1;
  std::deque<Entry> entries_;
  boost::unordered_flat_set<Entry*, ByKey, ByKey> index_;
  std::size_t hand_ = 0;

  // One pass over the entries chooses the victims of many evictions. The last of each goes first.
  std::vector<Entry*> spare_;
  std::vector<Entry*> newcomers_;  ///< Written since that pass, so in neither of the other lists.
  std::vector<Entry*> exhausted_;
  std::size_t evictions_left_ = 0;
  bool passed_over_spares_ = false;

  std::uint64_t evicted_ = 0;
  std::uint64_t evicted_exhausted_ = 0;
};

}  // namespace penstock::limit
