#include "tally.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <tuple>

#include "penstock/config/units.hpp"

namespace penstock::replay {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t clients_listed = 100;
constexpr std::size_t rules_listed = 3;
constexpr std::int64_t most_slots = 240;

Timeline timeline_over(Span span) {
  const Micros shortest = (span.last - span.first) / most_slots;
  static constexpr Micros round_steps[] = {1s, 5s, 15s, 1min, 5min, 15min, 1h, 6h};
  const auto* round = std::ranges::lower_bound(round_steps, shortest);
  const Micros step =
      round != std::end(round_steps) ? *round : std::chrono::ceil<std::chrono::days>(shortest);
  const Time start = span.first - span.first.time_since_epoch() % step;
  return {start, step, std::vector<Timeline::Slot>((span.last - start) / step + 1)};
}

/// A plan's or a consumer's numbers may have decided, in place of the limit's own.
std::string rules_text(const std::set<const limit::Rule*>& rules) {
  std::set<std::string> texts;
  for (const limit::Rule* rule : rules) texts.insert(config::numbers_text(rule));
  if (texts.size() > rules_listed) return fmt::format("{} rules, by plan or consumer", texts.size());
  return fmt::format("{}", fmt::join(texts, " or "));
}

}  // namespace

Tally::Tally(const policy::Policy& policy, const Tape& tape)
    : tape_(tape), rules_applied_(policy.limits().size()) {
  report_.span = {tape.events().front().time, tape.events().back().time};
  report_.timeline = timeline_over(report_.span);

  for (const policy::Limit& limit : policy.limits()) {
    report_.limits.push_back(
        {.name = limit.name, .rule = config::numbers_text(limit.rule.get()), .shadow = limit.rule->shadow});
  }
  for (std::size_t index = 0; index < policy.route_count(); ++index) {
    report_.routes.push_back({.match = policy.route(index).label});
  }
}

void Tally::count(const Event& event, const limit::Ticket& ticket) {
  Timeline::Slot& slot =
      report_.timeline.slots[(event.time - report_.timeline.start) / report_.timeline.step];
  RouteReport& route = report_.routes[event.route];
  ++report_.requests;
  ++slot.requests;
  ++route.requests;

  if (event.rejected) {
    ++report_.rejected;
    return;
  }

  RefusedClient* client = count_limits(event, ticket);
  if (ticket.outcome != limit::Outcome::admitted) {
    ++report_.refused;
    ++slot.refused;
    ++route.refused;
    if (client->refused++ == 0) ++report_.clients_refused;
    return;
  }
  ++report_.allowed;
  if (ticket.delay > 0s) ++report_.delayed;
  report_.longest_delay = std::max(report_.longest_delay, ticket.delay);
  if (client != nullptr) {
    ++report_.shadow_refused;
    ++slot.shadow_refused;
    ++client->shadow_refused;
  }
}

Tally::RefusedClient* Tally::count_limits(const Event& event, const limit::Ticket& ticket) {
  RefusedClient* client = nullptr;
  for (const limit::Charge& charge : ticket.charges) {
    LimitReport& limit = report_.limits[charge.rule->index];
    ++limit.requests;
    rules_applied_[charge.rule->index].insert(charge.rule);
    if (charge.verdict.allowed) {
      if (ticket.outcome == limit::Outcome::admitted && charge.verdict.delay > 0s) ++limit.delayed;
      continue;
    }
    ++limit.refused;
    limit.refusals.cover(event.time);
    client = &refused_clients_[event.client];
    client->refusals.cover(event.time);
    if (client->limits.insert(charge.rule->index).second) ++limit.clients_refused;
  }
  return client;
}

void Tally::rank_clients() {
  // In a loop of their own, the cache misses of these lookups overlap.
  HashMap<ClientId, std::uint64_t> requests;
  for (const Event& event : tape_.events()) ++requests[event.client];
  report_.clients = requests.size();

  using Record = decltype(refused_clients_)::value_type;
  std::vector<const Record*> records;
  for (const Record& record : refused_clients_) records.push_back(&record);
  const auto listed = std::span(records).first(std::min(records.size(), clients_listed));
  std::ranges::partial_sort(
      records, records.begin() + std::ssize(listed), [&](const Record* a, const Record* b) {
        const auto order = std::tie(b->second.refused, b->second.shadow_refused, a->second.refusals.first) <=>
                           std::tie(a->second.refused, a->second.shadow_refused, b->second.refusals.first);
        return std::is_neq(order) ? std::is_lt(order)
                                  : tape_.clients().name(a->first) < tape_.clients().name(b->first);
      });
  for (const Record* record : listed) {
    const auto& [id, client] = *record;
    ClientReport& shown =
        report_.most_refused.emplace_back(ClientReport{.name = tape_.clients().name(id),
                                                       .requests = requests[id],
                                                       .refused = client.refused,
                                                       .shadow_refused = client.shadow_refused,
                                                       .refusals = client.refusals});
    for (const std::uint32_t index : client.limits) shown.limits.push_back(report_.limits[index].name);
  }
}

Report Tally::finish() && {
  rank_clients();
  for (auto [limit, rules] : std::views::zip(report_.limits, rules_applied_)) {
    if (!rules.empty()) limit.rule = rules_text(rules);
  }
  std::erase_if(report_.routes, [](const RouteReport& route) { return route.requests == 0; });
  std::ranges::stable_sort(report_.routes, std::greater{},
                           [](const RouteReport& route) { return std::pair(route.refused, route.requests); });
  return std::move(report_);
}

}  // namespace penstock::replay
