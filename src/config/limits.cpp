#include "penstock/base/text.hpp"
#include "penstock/config/units.hpp"
#include "sections.hpp"

namespace penstock::config {
namespace {

using limit::Algorithm;

constexpr Micros default_queue_delay = std::chrono::seconds(10);

/// The key that holds a limit's main number.
std::string_view amount_key(Algorithm algorithm) {
  return algorithm == Algorithm::quota ? "quota" : algorithm == Algorithm::in_flight ? "in_flight" : "rate";
}

/// The value under `key`, which is a fault unless it `applies`.
Item only_for(const Item& item, std::string_view key, bool applies, std::string_view owners) {
  if (applies || !item[key]) return item[key];
  item[key].key_fault("{} has no effect here; it belongs to {}", key, owners);
  return item.absent();
}

void read_amount(const Item& amount, limit::Rule& rule) {
  if (rule.algorithm == Algorithm::in_flight) {
    assign(rule.count, amount.number(1, limit::max_entries));
  } else if (rule.algorithm == Algorithm::quota) {
    const Quota quota = amount.parsed(parse_quota).value_or(Quota{});
    rule.count = quota.count;
    rule.calendar = quota.calendar;
  } else if (const auto rate = amount.parsed(parse_rate)) {
    rule.count = rate->count;
    rule.period = rate->period;
    if (rule.algorithm == Algorithm::sliding_log && rule.count > limit::max_entries) {
      amount.fault("a sliding_log keeps an entry for each request; write at most {}, or use sliding_window",
                   limit::max_entries);
    }
  }
}

/// Leaves `rule.count` zero if the amount has a fault.
void read_numbers(const Item& item, const Item& amount, limit::Rule& rule) {
  const bool tokens = rule.algorithm == Algorithm::token_bucket;
  const bool leaks = rule.algorithm == Algorithm::leaky_bucket;
  rule.count = 0;
  read_amount(amount, rule);
  rule.burst = only_for(item, "burst", tokens, "a rate with algorithm: token_bucket")
                   .number(1)
                   .value_or(tokens ? rule.count : 0);
  rule.queue =
      only_for(item, "queue", leaks, "algorithm: leaky_bucket").number(0).value_or(leaks ? rule.count : 0);
  assign(rule.max_delay,
         only_for(item, "max_delay", tokens || leaks, "token_bucket and leaky_bucket").duration({}));
  const Item zone = only_for(item, "timezone", rule.algorithm == Algorithm::quota, "a quota");
  // The machine's own zone would differ across a fleet.
  if (const auto name = zone.text();
      name && (name->find_first_of(".:") != std::string::npos || name->starts_with('/') ||
               *name == "localtime" || !cctz::load_time_zone(*name, &rule.zone))) {
    zone.fault(
        "no time zone is named \"{}\"; write one from the tzdata package, such as UTC, Asia/Seoul or "
        "America/New_York",
        *name);
  }
}

/// A plan's or a consumer's numbers in place of the limit's own.
policy::Numbers read_other_numbers(const Item& item, const policy::Limit& limit) {
  if (item.is_word("unlimited")) return {limit.rule->index, nullptr};
  auto rule = std::make_shared<limit::Rule>(*limit.rule);
  const std::string_view key = amount_key(rule->algorithm);
  if (!item.is_map()) {
    item.fault("these are not numbers for the limit \"{}\"; write {{{}: ...}} or unlimited", limit.name, key);
    return {rule->index, rule};
  }
  item.section({key, "burst", "queue", "max_delay", "timezone"});
  read_numbers(item, item.require(key, "..., since these numbers replace the limit's as a whole"), *rule);
  if (rule->count > 0 && rule->capacity() < limit.highest_cost) {
    item.fault(
        "a cost of {} can never fit these numbers for \"{}\", which allow {} at once; allow more, or lower "
        "the cost",
        limit.highest_cost, limit.name, rule->capacity());
  }
  return {rule->index, rule};
}

std::bitset<600> read_statuses(const Item& list) {
  std::bitset<600> statuses;
  for (const Item& item : list.filled_list("statuses such as [401, 403] or [4xx]")) {
    const auto written = item.text();
    if (!written) continue;
    const bool is_class = written->size() == 3 && iequals(written->substr(1), "xx");
    const auto first = parse_number<unsigned>(is_class ? written->substr(0, 1) + "00" : *written).value_or(0);
    if (first < 100 || first > 599) {
      item.fault("\"{}\" is not a status; write one such as 401, or a class such as 4xx", *written);
      continue;
    }
    for (unsigned status = first; status < first + (is_class ? 100 : 1); ++status) statuses.set(status);
  }
  return statuses;
}

/// `usage.total_tokens`, `choices.0.tokens` or `$.choices[0].tokens`.
std::vector<std::string> parse_json_path(std::string_view text) {
  std::string dotted(text.substr(text.starts_with("$.") ? 2 : 0));
  std::erase(dotted, ']');
  std::ranges::replace(dotted, '[', '.');
  std::vector<std::string> path;
  for (std::string_view rest = dotted; !rest.empty();) path.emplace_back(take_until(rest, '.'));
  if (path.empty() || dotted.ends_with('.') || std::ranges::count(path, "") > 0) {
    throw std::invalid_argument(
        fmt::format("\"{}\" is not a path into JSON; write one such as usage.total_tokens", text));
  }
  return path;
}

void read_terms(const Item& item, bool holds_slots, const Draft& draft, policy::Limit& limit) {
  if (const Item count = only_for(item, "count", !holds_slots, "a rate or a quota")) {
    draft.needs_proxy_mode(count, "count", "response");
    if (count.is_map()) count.section({"except"});
    limit.terms.counted_statuses =
        count.is_map() ? ~read_statuses(count.require("except", "[2xx, 3xx]")) : read_statuses(count);
  }
  if (const Item charge = only_for(item, "charge", !holds_slots, "a rate or a quota")) {
    draft.needs_proxy_mode(charge, "charge", "response");
    charge.section({"header", "json", "reserve"});
    charge.one_of({"header", "json"}, "json: usage.total_tokens");
    policy::Figure& figure = limit.terms.figure.emplace();
    assign(figure.header, charge["header"].header_name());
    assign(figure.json_path, charge["json"].parsed(parse_json_path));
    assign(limit.cost,
           charge.require("reserve", "1000, which is taken first and stands if the response has no figure")
               .number(0));
  }
}

std::vector<policy::Part> read_by(const Item& by, const Draft& draft) {
  std::vector<policy::Part> parts;
  for (const Item& item : by.filled_list("ip, or global to count everyone together")) {
    const auto written = item.text();
    const auto part = written ? read_part(item, *written, draft) : std::nullopt;
    if (part && std::ranges::count(parts, *part) > 0) item.fault("{} is listed twice; keep one", *written);
    if (part) parts.push_back(*part);
  }
  if (parts.empty()) parts.emplace_back();
  return parts;
}

policy::Limit read_limit(const Item& item, const Draft& draft) {
  auto rule = std::make_shared<limit::Rule>();
  policy::Limit limit{.name = item.key(), .rule = rule};
  rule->name = limit.name;
  rule->index = static_cast<std::uint32_t>(draft.definition.limits.size());
  item.section({"by", "rate", "quota", "in_flight", "algorithm", "burst", "queue", "max_delay", "timezone",
                "plans", "count", "charge", "ban", "shadow", "headers", "on_failure"});
  limit.by = read_by(item["by"], draft);

  const Item amount = item.one_of({"rate", "quota", "in_flight"}, "rate: 100/min");
  const bool has_rate = !amount || amount.key() == "rate";
  if (!has_rate) rule->algorithm = amount.key() == "quota" ? Algorithm::quota : Algorithm::in_flight;
  assign(rule->algorithm, only_for(item, "algorithm", has_rate, "a rate")
                              .choice<Algorithm>({"token_bucket", "leaky_bucket", "fixed_window",
                                                  "sliding_window", "sliding_log"}));
  if (rule->algorithm == Algorithm::leaky_bucket) rule->max_delay = default_queue_delay;
  read_numbers(item, amount, *rule);

  const bool holds_slots = rule->algorithm == Algorithm::in_flight;
  if (holds_slots) draft.needs_proxy_mode(amount, "in_flight", "response");
  read_terms(item, holds_slots, draft, limit);
  rule->settles = limit.terms.counted_statuses || limit.terms.figure;
  assign(rule->ban, item["ban"].duration());
  assign(rule->shadow, item["shadow"].boolean());
  assign(limit.headers, item["headers"].boolean());
  rule->on_failure = read_on_failure(item["on_failure"]).value_or(draft.config.settings.store.on_failure);
  return limit;
}

}  // namespace

void read_limits(const Item& limits, Draft& draft) {
  policy::Definition& definition = draft.definition;
  for (const Item& item : limits.entries()) {
    if (definition.limits.size() == max_limits)
      return item.key_fault("there are too many limits; write at most {}", max_limits);
    item.check_name(item.key());
    if (std::ranges::any_of(draft.limit_names, [&](const auto& name) { return iequals(name, item.key()); })) {
      item.key_fault("clients ignore letter case in the names of limits, so \"{}\" is taken; choose another",
                     item.key());
    }
    definition.limits.push_back(read_limit(item, draft));
    draft.limit_names.push_back(item.key());
  }
}

void read_plan_numbers(const Item& limits, policy::Definition& definition) {
  for (const policy::Limit& limit : definition.limits) {
    for (const Item& item : limits[limit.name]["plans"].entries()) {
      const auto plan = item.key_names("plan", definition.plans);
      const auto numbers = read_other_numbers(item, limit);
      if (plan) definition.plan_numbers[*plan].push_back(numbers);
    }
  }
}

std::vector<policy::Numbers> read_numbers_by_limit(const Item& limits, const policy::Definition& definition) {
  std::vector<policy::Numbers> numbers;
  for (const Item& item : limits.entries()) {
    if (const auto index = definition.limit_named(item.key())) {
      numbers.push_back(read_other_numbers(item, definition.limits[*index]));
      continue;
    }
    std::vector<std::string> names;
    for (const policy::Limit& limit : definition.limits) names.push_back(limit.name);
    item.key_names("limit", names);
  }
  return numbers;
}

}  // namespace penstock::config
