#include "penstock/base/text.hpp"
#include "sections.hpp"

namespace penstock::config {
namespace {

using policy::RouteRule;
using Kind = policy::Part::Kind;

bool has(std::span<const std::uint32_t> indexes, std::uint32_t index) {
  return std::ranges::count(indexes, index) > 0;
}

std::string_view likely_type(std::string_view body) {
  body = trim(body, " \t\r\n");
  if (body.starts_with('{') && trim(body.substr(1), " \t\r\n").starts_with('"')) return "application/json";
  return body.starts_with('<') ? "text/html; charset=utf-8" : "text/plain; charset=utf-8";
}

/// What `item` says, laid over `refusal`.
policy::Refusal read_refusal(const Item& item, policy::Refusal refusal) {
  item.section({"status", "content_type", "body", "jitter"});
  assign(refusal.status, item["status"].number(400, 599));
  if (const auto body = item["body"].lines()) {
    refusal.body = body;
    refusal.content_type = likely_type(*body);
  }
  assign(refusal.content_type, item["content_type"].text());
  if (!refusal.content_type.contains('/') && item["content_type"]) {
    item["content_type"].fault("\"{}\" is not a media type; write one such as application/json",
                               refusal.content_type);
  }
  assign(refusal.jitter, item["jitter"].duration({}));
  return refusal;
}

std::vector<std::uint32_t> read_limit_names(const Item& list, const Draft& draft) {
  std::vector<std::uint32_t> limits;
  for (const Item& item : list.list()) {
    if (item.is_map()) {
      item.fault("{} holds only names; define the limit under the file's own limits, and name it here",
                 list.key());
    } else if (const auto limit = item.names("limit", draft.limit_names); limit && has(limits, *limit)) {
      item.fault("\"{}\" is listed twice; keep one", draft.limit_names[*limit]);
    } else if (limit) {
      limits.push_back(*limit);
    }
  }
  return limits;
}

/// A value of `when:`, in the form in which the assessor compares the part.
std::string read_comparable(const Item& item, const policy::Part& part, const Item& consumers) {
  if (part.kind == Kind::api_key)
    return {read_key(item).value_or(policy::KeyHash{}).data(), sizeof(policy::KeyHash)};
  const auto value = item.text();
  if (value && part.kind == Kind::consumer && !consumers[*value])
    item.fault("no consumer is named \"{}\"; define it under consumers", *value);
  return part.plain_value(value.value_or(""));
}

void read_conditions(const Item& when, const Item& consumers, const Draft& draft, RouteRule& rule) {
  for (const Item& item : when.entries()) {
    const auto part = read_part(item, item.key(), draft);
    if (!part) continue;
    if (part->kind == Kind::global || part->kind == Kind::route) {
      item.key_fault("{} has no value to test; test another part, or use match", item.key());
    } else if (part->kind == Kind::path && !rule.route.label.empty() && !rule.pattern.capture(part->name)) {
      item.key_fault("this route can never match, as its path has no {{{}}}; add it to match", part->name);
    }
    policy::Condition& condition = rule.when.emplace_back(policy::Condition{.part = *part});
    if (item.is_word("present")) continue;
    for (const Item& entry : item.filled_list("a value, a list of them, or present")) {
      if (part->kind == Kind::ip) {
        condition.ranges.append_range(entry.ranges());
      } else {
        condition.values.push_back(read_comparable(entry, *part, consumers));
      }
    }
    std::ranges::sort(condition.values);
  }
  std::ranges::stable_partition(rule.when,
                                [](const auto& condition) { return condition.part.kind != Kind::body; });
}

void read_cost(const Item& cost, const Draft& draft, RouteRule& rule) {
  if (!cost.is_map()) {
    rule.cost = cost.number(0);
    return;
  }
  for (const Item& item : cost.entries()) {
    const auto limit = item.key_names("limit", draft.limit_names);
    const auto amount = item.number(0);
    if (limit && draft.definition.limits[*limit].rule->algorithm == limit::Algorithm::in_flight) {
      item.key_fault("a request takes one slot of an in_flight limit, whatever it costs; remove \"{}\" here",
                     item.key());
    } else if (limit && amount) {
      rule.costs.emplace_back(*limit, *amount);
    }
  }
}

/// Its label stays empty if its `match` has a fault.
RouteRule read_route(const Item& item, const Item& consumers, Draft& draft) {
  RouteRule rule;
  item.section({"match", "when", "limits", "skip", "cost", "continue", "upstream", "priority", "refusal"});
  if (auto pattern = item.require("match", "POST /login").parsed(policy::Pattern::parse)) {
    rule.pattern = std::move(*pattern);
    rule.route.label = *item["match"].text();
  }
  read_conditions(item["when"], consumers, draft, rule);
  rule.limits = read_limit_names(item["limits"], draft);
  rule.skip = read_limit_names(item["skip"], draft);
  for (const auto limit : rule.skip) {
    if (has(rule.limits, limit))
      item["skip"].fault("\"{}\" is both applied and skipped; keep one", draft.limit_names[limit]);
  }
  read_cost(item["cost"], draft, rule);
  assign(rule.continues, item["continue"].boolean());
  rule.upstream = read_upstream_choice(item["upstream"], draft);
  rule.priority = item["priority"].choice<policy::Priority>({"low", "normal", "critical"});
  if (rule.priority) draft.needs_proxy_mode(item["priority"], "priority", "upstream");
  if (item["refusal"]) rule.refusal = read_refusal(item["refusal"], draft.definition.refusal);
  return rule;
}

/// Whether every request that meets `narrow` meets `wide`.
bool implies(const policy::Condition& narrow, const policy::Condition& wide) {
  if (narrow.part != wide.part) return false;
  if (wide.values.empty() && wide.ranges.empty()) return true;
  const auto inside = [&](const Cidr& range) {
    return std::ranges::any_of(wide.ranges, [&](const Cidr& outer) {
      return outer.bits <= range.bits && outer.contains(range.base);
    });
  };
  return (!narrow.values.empty() || !narrow.ranges.empty()) &&
         std::ranges::includes(wide.values, narrow.values) && std::ranges::all_of(narrow.ranges, inside);
}

/// Checks the routes against each other and against the limits. `items` are the routes as written.
class Review {
 public:
  Review(policy::Definition& definition, std::span<const Item> items)
      : definition_(definition), items_(items) {}

  void check_reachable(const RouteRule& rule) const {
    std::vector<std::string_view> path;
    for (const auto& segment : rule.pattern.segments) path.push_back(segment.text);
    std::vector<std::uint32_t> candidates;
    definition_.index.find(path, candidates);
    policy::Methods left = rule.pattern.methods;
    for (const auto index : candidates) {
      const RouteRule& earlier = definition_.routes[index];
      if (index >= rule.route.index) return;
      const auto implied = [&](const policy::Condition& wide) {
        return std::ranges::any_of(rule.when, [&](const auto& narrow) { return implies(narrow, wide); }) &&
               (wide.part.kind != Kind::path ||
                earlier.pattern.capture(wide.part.name) == rule.pattern.capture(wide.part.name));
      };
      if (earlier.continues || !earlier.pattern.covers(rule.pattern) ||
          !std::ranges::all_of(earlier.when, implied))
        continue;
      if ((left &= ~earlier.pattern.methods) != 0) continue;
      return items_[rule.route.index]["match"].fault(
          "this route can never match, as \"{}\" on line {} takes its requests first; move it above that "
          "route, or give that one continue: true",
          earlier.route.label, items_[index].line());
    }
  }

  /// Notes the costs that this route sets, on each limit that can apply along with it.
  void check_costs(const RouteRule& rule) {
    if (!rule.cost && rule.costs.empty()) return;
    std::vector<bool> applies(definition_.limits.size());
    for (const auto limit : definition_.always) applies[limit] = true;
    for (const RouteRule& other : definition_.routes) {
      const bool joins =
          other.route.index < rule.route.index ? other.continues : &other == &rule || rule.continues;
      if (!joins || !other.pattern.overlaps(rule.pattern)) continue;
      for (const auto limit : other.limits) {
        const bool replaced =
            other.route.index > rule.route.index && other.cost_of(definition_.limits[limit]);
        if (!replaced) applies[limit] = true;
      }
    }
    for (const auto limit : rule.skip) applies[limit] = false;

    const Item written = items_[rule.route.index]["cost"];
    for (policy::Limit& limit : definition_.limits) {
      const auto cost = rule.cost_of(limit);
      if (cost && applies[limit.rule->index]) {
        note_cost(limit, *cost, rule.cost ? written : written[limit.name]);
      } else if (cost && !rule.cost && !rule.continues) {
        written[limit.name].key_fault(
            "\"{}\" does not apply to this route; add it to the route's limits, or remove its cost",
            limit.name);
      }
    }
  }

  static void note_cost(policy::Limit& limit, std::int64_t cost, const Item& written) {
    if (limit.rule->count == 0) return;
    if (cost <= limit.rule->capacity()) {
      limit.highest_cost = std::max(limit.highest_cost, cost);
    } else if (written) {
      written.fault(
          "a cost of {} can never fit \"{}\", which allows {} at once; lower the cost, or allow more", cost,
          limit.name, limit.rule->capacity());
    }
  }

  void check_used(const policy::Limit& limit, const Item& written) const {
    const auto uses = [&](const RouteRule& rule) { return has(rule.limits, limit.rule->index); };
    if (!has(definition_.always, limit.rule->index) && std::ranges::none_of(definition_.routes, uses)) {
      return written.key_fault(
          "nothing uses the limit \"{}\"; list it under always or in a route's limits, or remove it",
          limit.name);
    }
    for (const policy::Part& part : limit.by) {
      const auto captures = [&](const RouteRule& rule) {
        return rule.route.label.empty() || rule.pattern.capture(part.name);
      };
      if (part.kind == Kind::path && std::ranges::none_of(definition_.routes, captures)) {
        written["by"].fault("no route's path has {{{0}}}; write it in a match, as in \"/items/{{{0}}}\"",
                            part.name);
      }
    }
  }

 private:
  policy::Definition& definition_;
  std::span<const Item> items_;
};

}  // namespace

void read_routes(const Item& root, Draft& draft) {
  policy::Definition& definition = draft.definition;
  definition.refusal = read_refusal(root["refusal"], {});
  definition.always = read_limit_names(root["always"], draft);
  const std::vector<Item> items = root["routes"].list();
  if (items.size() > max_routes)
    return items[max_routes].fault("there are too many routes; write at most {}", max_routes);

  Review review(definition, items);
  for (const Item& item : items) {
    const std::size_t faults_before = item.faults_so_far();
    RouteRule rule = read_route(item, root["consumers"], draft);
    // A route that was only partly read must not be blamed for hiding others.
    const bool has_match = !rule.route.label.empty();
    rule.continues |= !has_match || (item["when"] && item.faults_so_far() > faults_before);
    definition.add_route(std::move(rule));
    if (has_match) review.check_reachable(definition.routes.back());
  }
  for (const RouteRule& rule : definition.routes) {
    if (!rule.route.label.empty()) review.check_costs(rule);
  }
  for (policy::Limit& limit : definition.limits) {
    const Item written = root["limits"][limit.name];
    review.check_used(limit, written);
    Review::note_cost(limit, limit.cost, written["charge"]["reserve"]);
  }
  if (draft.config.settings.mode == Mode::proxy && !root["upstream"] &&
      std::ranges::none_of(items, [](const Item& item) { return bool(item["upstream"]); })) {
    root.fault(
        "there is no upstream to send requests to; add upstream: http://127.0.0.1:3000, or pass --upstream");
  }
}

}  // namespace penstock::config
