#include "penstock/policy/definition.hpp"

#include <array>
#include <utility>

namespace penstock::policy {
namespace {

/// In the order of Part::Kind.
constexpr auto part_names =
    std::to_array<std::string_view>({"ip", "api_key", "user", "consumer", "global", "route", "header",
                                     "query", "cookie", "path", "jwt", "body"});

template <class Range, class Projection = std::identity>
std::optional<std::uint32_t> place_of(const Range& range, std::string_view name, Projection projection = {}) {
  const auto found = std::ranges::find(range, name, projection);
  if (found == range.end()) return std::nullopt;
  return static_cast<std::uint32_t>(found - range.begin());
}

}  // namespace

std::optional<Part> Part::parse(std::string_view text) {
  const bool dotted = text.contains('.');
  const auto place = place_of(part_names, lowercase(take_until(text, '.')));
  if (!place) return std::nullopt;
  const auto kind = static_cast<Kind>(*place);
  if (kind >= Kind::header ? text.empty() : dotted) return std::nullopt;
  return Part{kind, std::string(text)};
}

std::string Part::text() const {
  const std::string word(part_names[std::to_underlying(kind)]);
  return name.empty() ? word : word + '.' + name;
}

std::string Part::plain_value(std::string_view written) const {
  if (kind == Kind::path) return std::string(captured_value(plain_segment(written), false));
  std::string value(written);
  if (kind == Kind::body || (kind == Kind::header && iequals(name, "Host"))) make_plain_value(value);
  return value;
}

std::optional<std::int64_t> RouteRule::cost_of(const Limit& limit) const {
  for (const auto& [index, own] : costs) {
    if (index == limit.rule->index) return own;
  }
  // Slots and a response's figure are not in the unit of a request's cost.
  if (!cost || limit.terms.figure || limit.rule->algorithm == limit::Algorithm::in_flight)
    return std::nullopt;
  return cost;
}

void Definition::add_route(RouteRule rule) {
  rule.route.index = no_route.index++;
  index.add(rule.pattern, rule.route.index);
  names_methods |= rule.pattern.methods != all_methods;
  routes.push_back(std::move(rule));
}

std::optional<std::uint32_t> Definition::limit_named(std::string_view name) const {
  return place_of(limits, name, &Limit::name);
}

std::optional<std::uint32_t> Definition::plan_named(std::string_view name) const {
  return place_of(plans, name);
}

void apply_routes(const Definition& definition, std::span<const std::uint32_t> routes,
                  std::vector<Applied>& applied) {
  applied.clear();
  for (const auto limit : definition.always) applied.push_back({limit, definition.limits[limit].cost});
  for (const auto route : routes) {
    for (const auto limit : definition.routes[route].limits) {
      if (std::ranges::contains(applied, limit, &Applied::limit)) continue;
      applied.push_back({limit, definition.limits[limit].cost});
    }
  }
  for (const auto route : routes) {
    const RouteRule& rule = definition.routes[route];
    for (const auto limit : rule.skip)
      std::erase_if(applied, [&](const Applied& a) { return a.limit == limit; });
    if (!rule.cost && rule.costs.empty()) continue;
    for (Applied& each : applied) each.cost = rule.cost_of(definition.limits[each.limit]).value_or(each.cost);
  }
}

std::int64_t Terms::final_cost(const limit::Charge& charge, std::optional<int> status,
                               std::optional<std::int64_t> stated) const {
  if (counted_statuses && status && *status >= 0 &&
      static_cast<std::size_t>(*status) < counted_statuses->size() && !counted_statuses->test(*status)) {
    return 0;
  }
  return figure && stated && *stated >= 0 ? std::min(*stated, limit::max_count) : charge.cost;
}

}  // namespace penstock::policy
