#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <functional>
#include <map>

#include "job.hpp"

namespace penstock::store {

/// What one thread has admitted without Redis, until Redis is told. A debt fades as its counter would.
class Debts {
 public:
  explicit Debts(std::size_t capacity) : capacity_(capacity) {}

  [[nodiscard]] bool empty() const { return by_slot_.empty(); }

  /// Adds `item.figure`. False if there is no room for another key.
  bool add(std::uint16_t slot, const Item& item, Time now);
  /// Removes the debt of the item's key, and returns the job that pays what is left of it, if anything is.
  JobPtr take(std::uint16_t slot, const Item& item, Time now);
  /// The same for up to `most` debts, in slots for which `clock` gives the time.
  std::vector<JobPtr> take_some(std::size_t most,
                                const std::function<std::optional<Time>(std::uint16_t)>& clock);

 private:
  struct Debt {
    std::shared_ptr<const limit::Rule> rule;
    limit::State state;
  };
  using Ledger = boost::unordered_flat_map<KeyId, Debt>;

  static JobPtr payment(std::uint16_t slot, const KeyId& key, Debt& debt, Time now);
  void drop_faded(Time now);

  std::size_t capacity_;
  std::size_t size_ = 0;
  Time next_cleaning_;
  std::map<std::uint16_t, Ledger> by_slot_;
};

}  // namespace penstock::store
