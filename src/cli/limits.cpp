#include <fmt/format.h>

#include <array>
#include <utility>

#include "penstock/cli/commands.hpp"
#include "penstock/config/units.hpp"
#include "penstock/policy/definition.hpp"
#include "wording.hpp"

namespace penstock::cli {
namespace {

using Kind = policy::Part::Kind;
using policy::RouteRule;

/// Text that Markdown shows as it is.
std::string escaped(std::string_view text) {
  std::string out;
  for (const char c : printable(text)) {
    if (std::string_view("\\`*[]<>|&~").contains(c)) out += '\\';
    out += c;
  }
  return out;
}

std::string code(std::string_view text) {
  std::string out = "`";
  for (const char c : printable(text)) out += c == '|' ? "\\|" : c == '`' ? "%60" : std::string(1, c);
  return out + '`';
}

std::string counted_per(const policy::Limit& limit) {
  // In the order of Part::Kind.
  constexpr std::array nouns{
      "IP address", "API key",         "user",   "client",       "all clients together", "endpoint",
      "header",     "query parameter", "cookie", "path segment", "token claim",          "body field"};
  std::vector<std::string> words;
  for (const policy::Part& part : limit.by) {
    words.emplace_back(nouns[std::to_underlying(part.kind)]);
    if (!part.name.empty()) words.back() += ' ' + code(part.name);
  }
  return fmt::format("{}", fmt::join(words, " and "));
}

/// A route for particular clients is not for the public.
bool is_private(const RouteRule& rule) {
  return std::ranges::any_of(rule.when, [](const policy::Condition& test) {
    return test.part.kind <= Kind::consumer && (!test.values.empty() || !test.ranges.empty());
  });
}

std::string endpoint_text(const RouteRule& rule) {
  std::string text = code(rule.route.label);
  for (const policy::Condition& test : rule.when) {
    text += fmt::format("{} {}", &test == &rule.when.front() ? " with" : " and", code(test.part.text()));
    if (test.values.empty()) continue;
    // Elsewhere a value may be a secret, or say who a customer is.
    if (test.part.kind != Kind::body && test.part.kind != Kind::path) {
      text += " set to certain values";
      continue;
    }
    for (const std::string& value : test.values)
      text += (&value == &test.values.front() ? " = " : " or ") + code(value);
  }
  return rule.continues ? text + ", also where a later row applies" : text;
}

/// The routes that every request of `rule` matches.
std::vector<std::uint32_t> routes_with(const policy::Definition& definition, const RouteRule& rule) {
  std::vector<std::uint32_t> routes;
  for (const RouteRule& earlier : std::span(definition.routes).first(rule.route.index)) {
    if (earlier.continues && earlier.when.empty() && (rule.pattern.methods & ~earlier.pattern.methods) == 0 &&
        earlier.pattern.covers(rule.pattern)) {
      routes.push_back(earlier.route.index);
    }
  }
  routes.push_back(rule.route.index);
  return routes;
}

bool takes_everything(const RouteRule& rule) {
  return rule.when.empty() && rule.pattern.methods == policy::all_methods &&
         rule.pattern.covers({.rest = true});
}

void print_row(const std::vector<std::string>& cells) { fmt::print("| {} |\n", fmt::join(cells, " | ")); }

void print_endpoint(const policy::Policy& policy, const std::string& endpoint,
                    std::span<const std::uint32_t> routes) {
  std::vector<policy::Applied> applied;
  policy::apply_routes(policy.definition(), routes, applied);
  std::erase_if(applied,
                [&](const policy::Applied& each) { return policy.limits()[each.limit].rule->shadow; });
  if (applied.empty()) {
    std::vector<std::string> cells{endpoint, "none", "", ""};
    cells.resize(cells.size() + policy.plans().size(), config::numbers_text(nullptr));
    print_row(cells);
  }
  for (const auto& [index, cost] : applied) {
    const policy::Limit& limit = policy.limits()[index];
    std::vector<std::string> cells{endpoint, limit.name, counted_per(limit), escaped(cost_text(limit, cost))};
    for (std::uint32_t plan = 0; plan < policy.plans().size(); ++plan)
      cells.push_back(config::numbers_text(policy.rule(index, plan)));
    print_row(cells);
  }
}

}  // namespace

int limits(const Source& source) {
  const config::Config config = config::load(source.file, source.flags);
  const policy::Policy& policy = *config.policy;
  const policy::Definition& definition = policy.definition();

  std::vector<std::string> heads{"Endpoint", "Limit", "Counted per", "Cost"};
  heads.append_range(policy.plans());
  if (policy.plans().size() == 1 && heads.back() == "default") heads.back() = "Allows";
  print_row(heads);
  print_row(std::vector<std::string>(heads.size(), "---"));
  for (const RouteRule& rule : definition.routes) {
    if (!is_private(rule)) print_endpoint(policy, endpoint_text(rule), routes_with(definition, rule));
  }
  if (std::ranges::none_of(definition.routes, takes_everything)) {
    print_endpoint(policy, definition.routes.empty() ? "Every request" : "Any other request", {});
  }
  return 0;
}

}  // namespace penstock::cli
