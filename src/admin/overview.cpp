#include "overview.hpp"

#include <unistd.h>

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <climits>
#include <cmath>
#include <functional>
#include <utility>

#include "penstock/config/units.hpp"
#include "penstock/policy/definition.hpp"

namespace penstock::admin {
namespace {

namespace json = boost::json;

constexpr std::size_t max_clients = 20;
constexpr std::size_t max_routes = 100;
constexpr std::array store_kinds{"memory", "redis", "cluster", "sentinel"};
constexpr std::array failure_policies{"local", "allow", "deny"};

/// Makes it valid UTF-8, which JSON must be, and keeps its lines.
json::value text(std::string_view lines) {
  json::string out;
  while (!lines.empty()) {
    out += printable(take_until(lines, '\n'));
    if (!lines.empty()) out += '\n';
  }
  return out;
}

template <class Items, class Convert>
json::array array_of(const Items& items, Convert convert) {
  json::array array;
  for (const auto& item : items) array.emplace_back(convert(item));
  return array;
}

/// A whole number is written as one, since Boost.JSON would write 20.0 as 2E1.
json::value number(double value) {
  const double rounded = std::round(value * 100) / 100;
  if (rounded == std::floor(rounded)) return static_cast<std::int64_t>(rounded);
  return rounded;
}

json::object flow_json(double admitted, double refused) {
  return {{"admitted", number(admitted)}, {"refused", number(refused)}};
}

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

json::object store_json(const store::Status& store, const config::Settings& settings) {
  return {{"kind", store_kinds[std::to_underlying(store.kind)]},
          {"up", store.up},
          {"fault", text(store.cause)},
          {"on_failure", failure_policies[std::to_underlying(settings.store.on_failure)]},
          {"keys", store.table.keys},
          {"max_keys", settings.max_keys}};
}

json::object upstream_json(const proxy::UpstreamStatus& upstream) {
  return {
      {"name", text(upstream.name)}, {"servers", upstream.servers}, {"servers_down", upstream.servers_down}};
}

json::object point_json(const History::Point& point) {
  json::object object = flow_json(point.rate.admitted, point.rate.refused);
  object["shadow_refused"] = number(point.rate.shadow_refused);
  object["time"] = std::chrono::floor<std::chrono::seconds>(point.time).time_since_epoch().count();
  return object;
}

/// The numbers in force for each plan that does not have the limit's own.
json::object plans_json(const policy::Policy& policy, const policy::Limit& limit) {
  const std::uint32_t index = policy.definition().limit_named(limit.name).value();
  const std::string own = config::numbers_text(limit.rule.get());
  json::object plans;
  for (std::uint32_t plan = 0; plan < policy.plans().size(); ++plan) {
    const std::string numbers = config::numbers_text(policy.rule(index, plan));
    if (numbers != own) plans[printable(policy.plans()[plan])] = numbers;
  }
  return plans;
}

json::array limits_json(const policy::Policy& policy, std::map<std::string, Flow> rates) {
  return array_of(policy.limits(), [&](const policy::Limit& limit) {
    const Flow& rate = rates[limit.name];
    return json::object{
        {"name", limit.name},
        {"by", array_of(limit.by, [](const policy::Part& part) { return text(part.text()); })},
        {"numbers", config::numbers_text(limit.rule.get())},
        {"plans", plans_json(policy, limit)},
        {"shadow", limit.rule->shadow},
        {"rate", flow_json(rate.admitted, rate.refused + rate.shadow_refused)}};
  });
}

json::array routes_json(const History& history, const std::map<std::string, Flow>& rates) {
  // Ordered by their totals, which unlike their rates do not trade places every second.
  std::vector<std::pair<std::string, Flow>> routes(history.totals().routes.begin(),
                                                   history.totals().routes.end());
  std::ranges::stable_sort(routes, std::greater{},
                           [](const auto& route) { return route.second.admitted + route.second.refused; });
  routes.resize(std::min(routes.size(), max_routes));
  return array_of(routes, [&](const auto& route) {
    const Flow& rate = rates.at(route.first);
    return json::object{{"name", text(route.first)}, {"rate", flow_json(rate.admitted, rate.refused)}};
  });
}

/// Also when its limit is by something else, and fell back to the address.
bool counted_by_address(const policy::Policy& policy, const telemetry::RefusedClient& client) {
  if (!client.consumer.empty()) return false;
  policy::UsageQuery query;
  query.limit = client.limit;
  query.keys = {client.address.text()};
  query.as = "ip";
  try {
    return policy::find_counter(policy, query).client == client.digest;
  } catch (const std::invalid_argument&) {
    return false;  // The limit is gone, or counts a combination.
  }
}

json::object client_json(const policy::Policy& policy, const telemetry::RefusedClient& client) {
  std::string digest;
  append_base64url(digest, client.digest.view());
  return {{"limit", client.limit},
          {"digest", digest},
          {"refusals", client.refusals},
          {"consumer", text(client.consumer)},
          {"plan", text(client.plan)},
          {"address", client.address.text()},
          {"by_address", counted_by_address(policy, client)}};
}

}  // namespace

std::string overview_json(const Instance& instance, const History& history) {
  const config::Config& config = *instance.control.snapshot();
  const control::Status& status = instance.control.status();
  const Flow& total = history.totals().all;
  const History::Flows rates = history.rates();
  instance.telemetry.collect();

  json::object out;
  out["instance"] = text(host_name());
  out["version"] = PENSTOCK_VERSION;
  out["uptime"] = whole_seconds(wall_now() - instance.started);
  out["mode"] = config.settings.mode == config::Mode::decide ? "decide" : "proxy";
  out["draining"] = instance.draining;
  out["config"] =
      json::object{{"fault", text(status.fault)}, {"needs_restart", array_of(status.needs_restart, text)}};
  out["store"] = store_json(instance.control.counters().status(), config.settings);
  out["upstreams"] = array_of(instance.server.upstreams(), upstream_json);
  out["plans"] = array_of(config.policy->plans(), text);
  out["requests"] = json::object{{"total", flow_json(total.admitted, total.refused)},
                                 {"rate", flow_json(rates.all.admitted, rates.all.refused)}};
  out["history"] = array_of(history.points(), point_json);
  out["limits"] = limits_json(*config.policy, rates.limits);
  out["routes"] = routes_json(history, rates.routes);
  const auto client = std::bind_front(client_json, std::cref(*config.policy));
  out["refused_clients"] = array_of(instance.telemetry.most_refused(max_clients, false), client);
  out["shadow_clients"] = array_of(instance.telemetry.most_refused(max_clients, true), client);
  return json::serialize(out);
}

}  // namespace penstock::admin
