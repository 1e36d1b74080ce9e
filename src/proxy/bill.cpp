#include "bill.hpp"

#include "penstock/limit/restate.hpp"

namespace penstock::proxy {

void Bill::open(const policy::Policy& policy, limit::Ticket& ticket, Clock::time_point decided_at) {
  decided_ = ticket.now;
  decided_at_ = decided_at;
  status_.reset();
  for (limit::Charge& charge : ticket.charges) {
    if (limit::needs_settling(charge))
      items_.push_back({&charge, &policy.limits()[charge.rule->index].terms});
  }
}

void Bill::on_head(std::optional<int> status, Fields fields) {
  status_ = status;
  for (Item& item : items_) {
    const auto& figure = item.terms->figure;
    if (figure && figure->header.empty()) {
      item.meter = std::make_unique<Meter>(figure->json_path, fields);
    } else if (item.charge->rule->settles) {
      settle(item, figure ? parse_figure(first_value(fields, figure->header).value_or("")) : std::nullopt);
      item.charge = nullptr;
    }
  }
  std::erase_if(items_, [](const Item& item) { return item.charge == nullptr; });
}

void Bill::on_body(std::string_view piece) {
  for (const Item& item : items_) {
    if (item.meter) item.meter->feed(piece);
  }
}

void Bill::close() {
  for (const Item& item : items_) settle(item, item.meter ? item.meter->figure() : std::nullopt);
  items_.clear();
}

bool Bill::wants_figure() const {
  return std::ranges::any_of(items_, [](const Item& item) { return item.terms->figure.has_value(); });
}

void Bill::settle(const Item& item, std::optional<std::int64_t> figure) {
  limit::Charge& charge = *item.charge;
  const std::int64_t cost = item.terms->final_cost(charge, status_, figure);
  store_.settle(charge, cost);
  if (cost == charge.cost) return;
  limit::restate(charge, cost, decided_, decided_ + std::chrono::ceil<Micros>(Clock::now() - decided_at_));
}

}  // namespace penstock::proxy
