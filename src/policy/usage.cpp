#include <fmt/format.h>

#include <stdexcept>

#include "penstock/policy/consumers.hpp"
#include "penstock/policy/definition.hpp"
#include "penstock/policy/forwarding.hpp"

namespace penstock::policy {
namespace {

using Kind = Part::Kind;

/// Names a client from the keys of a query, as the assessor does from a request.
class Client {
 public:
  explicit Client(const Policy& policy) : policy_(policy) {}

  void add(const Part& part, std::string_view key) {
    switch (part.kind) {
      case Kind::ip:
        return add_address(key);
      case Kind::api_key:
        return add_key(key);
      case Kind::consumer:
        return add_consumer(key);
      case Kind::route:
        return add_route(key);

      case Kind::user:
        found(policy_.consumer_with_user(key));
        break;
      default:
        break;
    }
    identifier_.add(tag_of(part.kind), part.plain_value(key));
  }

  [[nodiscard]] limit::Charge counter(std::uint32_t limit, std::optional<std::uint32_t> asked_plan) const {
    const Definition& definition = policy_.definition();
    const Consumer* consumer = consumer_ != nullptr ? consumer_ : consumer_by_address_;
    auto plan = asked_plan;
    if (!plan && consumer != nullptr) plan = consumer->plan;
    if (!plan) plan = has_address_ && !known_ && consumer == nullptr ? definition.anonymous_plan : 0;
    return {.rule = policy_.rule(limit, *plan, consumer),
            .client = definition.digester.digest(identifier_),
            .cost = 0};
  }

 private:
  void found(const Consumer* consumer) {
    known_ = true;
    if (consumer != nullptr) consumer_ = consumer;
  }

  void add_address(std::string_view key) {
    const auto address = parse_forwarded_address(take_until(key, '/'));
    if (!address) throw std::invalid_argument("key is not an IP address; write one such as 192.0.2.7");
    identifier_.add(*address);
    has_address_ = true;
    consumer_by_address_ = policy_.consumer_at(*address);
  }

  void add_key(std::string_view key) {
    const auto hash = parse_key(key);
    if (!hash) throw std::invalid_argument("key starts with sha256: but lacks its 64 hex digits");
    identifier_.add(*hash);
    found(policy_.consumer_with_key(*hash));
  }

  void add_consumer(std::string_view name) {
    const Consumer* consumer = policy_.consumer_named(name);
    if (consumer == nullptr) {
      throw std::invalid_argument(
          "key names no consumer; for another client, add as=user, as=api_key or as=ip");
    }
    identifier_.add(Tag::consumer, name);
    found(consumer);
  }

  void add_route(std::string_view label) {
    const auto& routes = policy_.definition().routes;
    if (std::ranges::none_of(routes, [&](const RouteRule& rule) { return rule.route.label == label; })) {
      if (parse_forwarded_address(label)) return add_address(label);
      throw std::invalid_argument("key names no route; write its match as the configuration does");
    }
    identifier_.add(Tag::route, label);
  }

  const Policy& policy_;
  Identifier identifier_;
  const Consumer* consumer_ = nullptr;
  const Consumer* consumer_by_address_ = nullptr;
  bool has_address_ = false;
  bool known_ = false;
};

/// The named consumer that a client is counted as, if it is one.
const Consumer* owner(const Policy& policy, Kind kind, std::string_view key) {
  if (kind == Kind::user) return policy.consumer_with_user(key);
  if (kind == Kind::api_key) {
    const auto hash = parse_key(key);
    return hash ? policy.consumer_with_key(*hash) : nullptr;
  }
  const auto address = parse_forwarded_address(key);
  return address ? policy.consumer_at(*address) : nullptr;
}

}  // namespace

limit::Charge find_counter(const Policy& policy, const UsageQuery& query) {
  const Definition& definition = policy.definition();
  const auto index = definition.limit_named(query.limit);
  if (!index) throw std::invalid_argument("limit names no limit of the configuration");
  const auto plan = definition.plan_named(query.plan);
  if (!plan && !query.plan.empty()) throw std::invalid_argument("plan names no plan of the configuration");
  const auto as = Part::parse(query.as);
  if (!query.as.empty() && (!as || as->kind > Kind::consumer)) {
    throw std::invalid_argument("as must be consumer, user, api_key or ip");
  }

  const auto& by = definition.limits[*index].by;
  std::vector<std::string> keyed;
  for (const Part& part : by) {
    if (part.kind != Kind::global) keyed.push_back(part.text());
  }
  if (query.keys.size() != keyed.size() && !keyed.empty()) {
    throw std::invalid_argument(
        fmt::format("key must be given once for each of: {}", fmt::join(keyed, ", ")));
  }

  Client client(policy);
  auto next = query.keys.begin();
  for (const Part& part : by) {
    const std::string_view key = part.kind == Kind::global ? std::string_view() : *next++;
    if (as && as->kind != Kind::consumer && part.kind == Kind::consumer) {
      const Consumer* consumer = owner(policy, as->kind, key);
      consumer != nullptr ? client.add(part, consumer->name) : client.add(*as, key);
    } else if (as && as->kind == Kind::ip &&
               (keyed.size() == 1 ? part.kind != Kind::global : parse_forwarded_address(key).has_value())) {
      client.add(*as, key);
    } else {
      client.add(part, key);
    }
  }
  return client.counter(*index, plan);
}

}  // namespace penstock::policy
