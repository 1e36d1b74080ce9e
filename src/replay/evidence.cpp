#include "evidence.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "penstock/policy/definition.hpp"
#include "wording.hpp"

namespace penstock::replay {
namespace {

using Kind = policy::Part::Kind;

bool is_in_every_log(Kind kind) {
  return kind == Kind::ip || kind == Kind::global || kind == Kind::route || kind == Kind::path;
}

/// Limits that count by the same parts have the same digest, so a new limit can borrow a logged one's.
std::optional<std::string_view> logged_digest(const policy::Definition& definition,
                                              const policy::Limit& limit, Fields digests) {
  const auto own = std::ranges::find(digests, std::string_view(limit.name), &Field::name);
  if (own != digests.end()) return own->value;
  for (const Field& digest : digests) {
    const auto other = definition.limit_named(digest.name);
    if (other && definition.limits[*other].by == limit.by) return digest.value;
  }
  return std::nullopt;
}

bool bears_on(const policy::Definition& definition, const policy::RouteRule& route, std::uint32_t limit) {
  const auto lists = [&](const auto& limits) { return std::ranges::count(limits, limit) > 0; };
  const bool prices = std::ranges::count(route.costs, limit, &decltype(route.costs)::value_type::first) > 0;
  return lists(route.limits) || lists(route.skip) || prices || (route.cost && lists(definition.always));
}

}  // namespace

Evidence::Evidence(const policy::Policy& policy) : policy_(policy), recalled_(policy.limits().size()) {}

void Evidence::weigh(const Entry& entry, policy::Assessment& assessment) {
  const bool is_own_log = !entry.plan.empty() || !entry.digests.empty();
  all_headers_ |= entry.all_fields;
  some_headers_ |= !entry.fields.empty();
  queries_ |= !is_own_log && !entry.rejected;
  hosts_ |= !entry.host.empty();
  plans_ |= is_own_log;
  statuses_ |= entry.status.has_value();
  durations_ |= entry.duration.has_value();
  if (!is_own_log || entry.rejected) return;

  auto& charges = assessment.ticket.charges;
  for (auto charge = charges.begin(); charge != charges.end(); ++charge) {
    // A path with two readings may charge a limit twice, but the log names only the first client.
    const bool is_second =
        std::ranges::count(charges.begin(), charge, charge->rule, &limit::Charge::rule) > 0;
    if (!is_second) recall_client(entry, assessment, *charge);
  }
}

void Evidence::recall_client(const Entry& entry, const policy::Assessment& assessment,
                             limit::Charge& charge) {
  const policy::Limit& limit = policy_.limits()[charge.rule->index];
  const auto is_known = [&](const policy::Part& part) {
    return is_in_every_log(part.kind) || (part.kind == Kind::consumer && !assessment.consumer.empty());
  };
  // Only its headers show that a request was a preflight, which is counted apart.
  if (entry.method == "OPTIONS" || !std::ranges::all_of(limit.by, is_known)) {
    const auto digest = decode_base64(logged_digest(policy_.definition(), limit, entry.digests).value_or(""));
    if (!digest || digest->size() != charge.client.bytes.size()) return;
    std::ranges::copy(*digest, charge.client.bytes.begin());
  }
  ++recalled_[charge.rule->index];
}

bool Evidence::shows_key() const {
  const auto& source = policy_.definition().api_key;
  return !source || all_headers_ || (queries_ && source->header.empty() && !source->bearer && !source->basic);
}

bool Evidence::shows_user() const {
  const auto& source = policy_.definition().user;
  if (!source) return true;
  // A replay fetches nothing, so it has no JWKS.
  if (source->jwt && !source->jwt->options().jwks_url.empty()) return false;
  return source->token ? shows(*source->token) : all_headers_;
}

bool Evidence::shows(const policy::Part& part) const {
  switch (part.kind) {
    case Kind::api_key:
      return shows_key();
    case Kind::user:
    case Kind::jwt:
      return shows_user();
    case Kind::consumer:
      return shows_key() && shows_user();
    case Kind::header:
      return all_headers_ || (some_headers_ && list_contains("Referer,User-Agent", part.name));
    case Kind::cookie:
      return all_headers_;
    case Kind::query:
      return queries_;
    default:
      return is_in_every_log(part.kind);
  }
}

std::vector<std::string> Evidence::lacks_of(std::uint32_t index, std::uint64_t requests) const {
  const policy::Definition& definition = policy_.definition();
  const policy::Limit& limit = definition.limits[index];
  std::vector<std::string> lacks;
  for (const policy::RouteRule& route : definition.routes) {
    if (!bears_on(definition, route, index)) continue;
    if (!route.pattern.host.empty() && !hosts_)
      lacks.push_back("no host, so no request matched " + route.route.label);
    for (const policy::Condition& condition : route.when) {
      if (shows(condition.part) || (condition.part.kind == Kind::consumer && plans_)) continue;
      lacks.push_back(
          fmt::format("no {}, so no request matched {}", condition.part.text(), route.route.label));
    }
  }
  if (requests == 0) return lacks;

  for (const policy::Part& part : limit.by) {
    if (shows(part) || recalled_[index] >= requests) continue;
    lacks.push_back(fmt::format("no {} for {}, so the address was counted in its place", part.text(),
                                counted(requests - recalled_[index], "request")));
  }
  const auto has_own_numbers = [&](const std::vector<policy::Numbers>& plan) {
    return std::ranges::count(plan, index, &policy::Numbers::limit) > 0;
  };
  if (!plans_ && !shows({Kind::consumer}) && std::ranges::any_of(definition.plan_numbers, has_own_numbers)) {
    lacks.push_back("no plan, so clients with a key or a token were taken for anonymous");
  }
  if (limit.rule->algorithm == limit::Algorithm::in_flight && !durations_) {
    lacks.push_back("no duration, so each request was taken to end at once");
  }
  if (limit.terms.counted_statuses && !statuses_) lacks.push_back("no status, so every request was counted");
  if (limit.terms.figure)
    lacks.push_back("no figure from the response, so each request was charged its reserve");
  return lacks;
}

void Evidence::find_lacks(std::vector<LimitReport>& limits) const {
  for (std::uint32_t index = 0; index < limits.size(); ++index) {
    limits[index].lacks = lacks_of(index, limits[index].requests);
  }
}

}  // namespace penstock::replay
