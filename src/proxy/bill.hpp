#pragma once

#include "meter.hpp"
#include "penstock/policy/policy.hpp"
#include "penstock/store/store.hpp"

namespace penstock::proxy {

/// The charges of an admitted request that stay open until its response is known. Each is settled once, as
/// early as it can be, and what the ticket says follows the final cost.
class Bill {
 public:
  explicit Bill(store::Store& store) : store_(store) {}

  void open(const policy::Policy& policy, limit::Ticket& ticket, Clock::time_point decided_at);
  /// `status` is none if the client has hung up before it.
  void on_head(std::optional<int> status, Fields fields);
  void on_body(std::string_view piece);
  void close();

  [[nodiscard]] bool is_open() const { return !items_.empty(); }
  /// Whether a cost is still to be read from the response.
  [[nodiscard]] bool wants_figure() const;

 private:
  struct Item {
    limit::Charge* charge;
    const policy::Terms* terms;
    std::unique_ptr<Meter> meter;
  };
  void settle(const Item& item, std::optional<std::int64_t> figure);

  store::Store& store_;
  Time decided_;  ///< On the store's clock.
  Clock::time_point decided_at_;
  std::vector<Item> items_;
  std::optional<int> status_;
};

}  // namespace penstock::proxy
