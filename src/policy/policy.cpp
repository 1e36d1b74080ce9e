#include "penstock/policy/policy.hpp"

#include "penstock/policy/consumers.hpp"
#include "penstock/policy/definition.hpp"

namespace penstock::policy {

Policy::Policy(Definition definition, Directory consumers)
    : definition_(std::make_shared<Definition>(std::move(definition))),
      consumers_(std::make_shared<Directory>(std::move(consumers))),
      overrides_(std::make_shared<Directory>()),
      rules_(plans().size() * limits().size()) {
  for (std::uint32_t plan = 0; plan < plans().size(); ++plan) override_plan(plan, {});
}

std::span<const Limit> Policy::limits() const { return definition_->limits; }
std::size_t Policy::route_count() const { return definition_->routes.size() + 1; }

const Route& Policy::route(std::size_t index) const {
  return index < definition_->routes.size() ? definition_->routes[index].route : definition_->no_route;
}

std::span<const std::string> Policy::plans() const { return definition_->plans; }
bool Policy::trusts(const Address& peer) const { return any_contains(definition_->trusted_proxies, peer); }
std::string_view Policy::client_ip_header() const { return definition_->client_ip_header; }
std::size_t Policy::max_body() const { return definition_->max_body; }

const std::shared_ptr<JwtVerifier>& Policy::jwt() const {
  static const std::shared_ptr<JwtVerifier> none;
  return definition_->user ? definition_->user->jwt : none;
}

const limit::Rule* Policy::rule(std::uint32_t limit, std::uint32_t plan, const Consumer* consumer) const {
  if (consumer != nullptr) {
    for (const Numbers& own : consumer->limits) {
      if (own.limit == limit) return own.rule.get();
    }
  }
  return rules_[plan * definition_->limits.size() + limit].get();
}

template <class Find>
const Consumer* Policy::in_force(Find find) const {
  if (overrides_->empty()) return find(*consumers_);
  if (const Consumer* overriding = find(*overrides_)) return overriding;
  const Consumer* filed = find(*consumers_);
  return filed != nullptr && overrides_->consumer_named(filed->name) == nullptr ? filed : nullptr;
}

bool Policy::has_consumers() const { return !consumers_->empty() || !overrides_->empty(); }

const Consumer* Policy::consumer_named(std::string_view name) const {
  return in_force([&](const Directory& layer) { return layer.consumer_named(name); });
}

const Consumer* Policy::consumer_with_key(const KeyHash& key) const {
  return in_force([&](const Directory& layer) { return layer.consumer_with_key(key); });
}

const Consumer* Policy::consumer_with_user(std::string_view user) const {
  return in_force([&](const Directory& layer) { return layer.consumer_with_user(user); });
}

const Consumer* Policy::consumer_with_range(const Cidr& range) const {
  return in_force([&](const Directory& layer) { return layer.consumer_with_range(range); });
}

const Consumer* Policy::consumer_at(const Address& address) const {
  const Consumer* best = nullptr;
  int best_bits = -1;
  for (const Directory* layer : {overrides_.get(), consumers_.get()}) {
    for (const int bits : layer->range_lengths()) {
      if (bits <= best_bits) break;
      if (const Consumer* found = consumer_with_range({address.masked(bits), bits})) {
        best = found;
        best_bits = bits;
      }
    }
  }
  return best;
}

void Policy::override_consumers(Directory consumers) {
  overrides_ = std::make_shared<Directory>(std::move(consumers));
}

void Policy::override_plan(std::uint32_t plan, std::span<const Numbers> numbers) {
  const auto row = std::span(rules_).subspan(plan * limits().size(), limits().size());
  std::ranges::transform(limits(), row.begin(), &Limit::rule);
  for (const Numbers& filed : definition_->plan_numbers[plan]) row[filed.limit] = filed.rule;
  for (const Numbers& overriding : numbers) row[overriding.limit] = overriding.rule;
}

}  // namespace penstock::policy
