#include <map>

#include "penstock/base/text.hpp"
#include "penstock/config/units.hpp"
#include "sections.hpp"

namespace penstock::config {
namespace {

using limit::Algorithm;

/// Writes a JSON object or array.
class Json {
 public:
  /// `brackets` is `{}` or `[]`.
  explicit Json(std::string_view brackets) : text_(1, brackets[0]), closer_(brackets[1]) {}

  static std::string string(std::string_view text) {
    std::string json;
    append_json_string(json, text);
    return json;
  }
  void add(std::string_view json) { text_.append(text_.size() > 1 ? "," : "").append(json); }
  void add(std::string_view key, std::string_view json) { add(string(key).append(":").append(json)); }
  template <class Range, class Text>
  void add_strings(std::string_view key, const Range& range, Text text_of) {
    Json array("[]");
    for (const auto& each : range) array.add(string(text_of(each)));
    if (!range.empty()) add(key, array.text());
  }
  [[nodiscard]] std::string text() const { return text_ + closer_; }

 private:
  std::string text_;
  char closer_;
};

std::string range_text(const Cidr& range) {
  if (range.bits == 128) return range.base.text();
  return fmt::format("{}/{}", range.base.text(), range.base.is_v4() ? range.bits - 96 : range.bits);
}

/// What differs from the defaults, and from what `own`, the limit's own rule, passes on.
std::string rule_json(const limit::Rule* rule, const limit::Rule& own) {
  if (rule == nullptr) return Json::string("unlimited");
  Json json("{}");
  if (rule->algorithm == Algorithm::in_flight) {
    json.add("in_flight", std::to_string(rule->count));
  } else if (rule->algorithm == Algorithm::quota) {
    json.add("quota", Json::string(fmt::format("{}/{}", rule->count, calendar_text(rule->calendar))));
  } else {
    json.add("rate", Json::string(rate_text({rule->count, rule->period})));
  }
  if (rule->algorithm == Algorithm::token_bucket && rule->burst != rule->count)
    json.add("burst", std::to_string(rule->burst));
  if (rule->algorithm == Algorithm::leaky_bucket && rule->queue != rule->count)
    json.add("queue", std::to_string(rule->queue));
  if (rule->max_delay != own.max_delay) json.add("max_delay", Json::string(duration_text(rule->max_delay)));
  if (rule->zone != own.zone) json.add("timezone", Json::string(rule->zone.name()));
  return json.text();
}

std::string limits_json(const policy::Policy& policy, std::span<const policy::Numbers> numbers) {
  Json json("{}");
  for (const auto& [index, rule] : numbers) {
    json.add(policy.limits()[index].name, rule_json(rule.get(), *policy.limits()[index].rule));
  }
  return json.text();
}

std::string plan_json(const policy::Policy& policy, std::span<const policy::Numbers> numbers) {
  Json json("{}");
  json.add("limits", limits_json(policy, numbers));
  return json.text();
}

std::string consumer_json(const policy::Policy& policy, const policy::Consumer& consumer) {
  Json json("{}");
  if (consumer.plan) json.add("plan", Json::string(policy.plans()[*consumer.plan]));
  json.add_strings("api_keys", consumer.keys, policy::key_text);
  json.add_strings("users", consumer.users, std::identity{});
  json.add_strings("ips", consumer.ranges, range_text);
  if (!consumer.limits.empty()) json.add("limits", limits_json(policy, consumer.limits));
  return json.text();
}

/// `read` applied to the JSON of a change. Throws Error.
template <class Read>
auto read_change(const Override& change, Read read) {
  Faults faults;
  const Node document = read_json(change.json.value_or("{}"), faults);
  if (document.kind != Node::Kind::map)
    throw Error("the JSON is not an object; write one in the file's shape");
  auto result = read(Item(&document, faults));
  faults.raise_if_any();
  return result;
}

/// Throws Error, also if it claims what one of `others` has.
template <class Consumers>
auto changed_consumer(const policy::Policy& policy, const Override& change, const Consumers& others) {
  return read_change(change, [&](const Item& item) {
    auto consumer = read_consumer(item, change.name, policy.definition());
    check_unclaimed(item, *consumer, others);
    return consumer;
  });
}

/// Throws Error.
std::pair<std::uint32_t, std::vector<policy::Numbers>> changed_plan(const policy::Policy& policy,
                                                                    const Override& change) {
  const auto plan = policy.definition().plan_named(change.name);
  if (!plan)
    throw Error(
        fmt::format("no plan is named \"{}\"; add it to the file's plans first", printable(change.name)));
  return {*plan, read_change(change, [&](const Item& item) {
            item.section({"limits"});
            return read_numbers_by_limit(item["limits"], policy.definition());
          })};
}

}  // namespace

std::string canonical_json(const Config& config, const Override& change) {
  const policy::Policy& policy = *config.policy;
  return change.kind == Override::Kind::plan
             ? plan_json(policy, changed_plan(policy, change).second)
             : consumer_json(policy, *changed_consumer(policy, change, policy));
}

Config with_overrides(const Config& config, std::span<const Override> changes,
                      std::vector<std::string>& faults) {
  auto policy = std::make_shared<policy::Policy>(*config.policy);
  policy::Directory consumers = policy->overrides();
  // All are withdrawn before any is added, so that a key can move between two of them. The last change to
  // a name stands, and every instance applies them in one order.
  std::map<std::pair<Override::Kind, std::string_view>, const Override*> latest;
  for (const Override& change : changes) {
    latest[{change.kind, change.name}] = &change;
    if (change.kind == Override::Kind::consumer) {
      consumers.remove(change.name);
    } else if (const auto plan = policy->definition().plan_named(change.name)) {
      policy->override_plan(*plan, {});
    }
  }
  for (const auto& [name, change] : latest) {
    if (!change->json) continue;
    const bool is_plan = change->kind == Override::Kind::plan;
    try {
      if (is_plan) {
        const auto [plan, numbers] = changed_plan(*policy, *change);
        policy->override_plan(plan, numbers);
      } else {
        consumers.add(changed_consumer(*policy, *change, consumers));
      }
    } catch (const Error& error) {
      std::string_view first = error.what();
      faults.push_back(fmt::format("{} \"{}\": {}", is_plan ? "plan" : "consumer", printable(change->name),
                                   take_until(first, '\n')));
    }
  }
  policy->override_consumers(std::move(consumers));
  return {config.settings, std::move(policy), config.files};
}

std::optional<std::string> describe(const Config& config, Override::Kind kind, std::string_view name) {
  const policy::Policy& policy = *config.policy;
  if (kind == Override::Kind::consumer) {
    const policy::Consumer* consumer = policy.consumer_named(name);
    return consumer != nullptr ? std::optional(consumer_json(policy, *consumer)) : std::nullopt;
  }
  const auto plan = policy.definition().plan_named(name);
  if (!plan) return std::nullopt;
  std::vector<policy::Numbers> numbers;
  for (std::uint32_t index = 0; index < policy.limits().size(); ++index) {
    const limit::Rule* rule = policy.rule(index, *plan);
    numbers.push_back({index, rule != nullptr ? rule->shared_from_this() : nullptr});
  }
  return plan_json(policy, numbers);
}

}  // namespace penstock::config
