#include "tally.hpp"

#include <ranges>

#include "decision.hpp"

namespace penstock::telemetry {

Tally::Tally(std::shared_ptr<const config::Config> config)
    : config_(std::move(config)), upstreams_(config_->settings.upstreams.size()) {}

void Tally::count(const Report& report) {
  duration_.add(report.duration);
  if (report.status != 0) ++statuses_[report.status];
  const policy::Assessment* assessment = routed(report);
  Place place;
  if (assessment != nullptr) place = {.route = assessment->route->index, .plan = assessment->plan};
  ++requests_[place][report.result];
  if (assessment == nullptr) return;

  if ((report.forwarded || report.fault != UpstreamFault::none) && assessment->handling.upstream) {
    UpstreamTotals& upstream = upstreams_[*assessment->handling.upstream];
    ++upstream.requests[report.fault];
    if (report.fault == UpstreamFault::none) upstream.time.add(report.upstream_time);
  }

  const auto charges = decided_charges(report);
  if (charges.empty()) return;
  store_time_.add(report.store_time);
  if (report.result == Result::admitted && assessment->ticket.delay > Micros::zero()) {
    delay_.add(assessment->ticket.delay);
  }
  for (const limit::Charge& charge : charges) {
    const auto decision = decision_of(charge, report.result);
    if (!decision) continue;
    place.limit = charge.rule->index;
    ++decisions_[place][*decision];
    if (decision == Decision::refused || decision == Decision::shadow_refused) {
      count_refusal(charge, *assessment);
    }
  }
}

void Tally::count_refusal(const limit::Charge& charge, const policy::Assessment& assessment) {
  const Client client{charge.rule->index, charge.client};
  if (const auto known = refused_.find(client); known != refused_.end()) {
    ++known->second.count;
  } else if (refused_.size() < max_refused) {
    refused_.emplace(client, Refusals{.count = 1,
                                      .shadow = charge.rule->shadow,
                                      .plan = assessment.plan,
                                      .consumer = assessment.consumer,
                                      .address = assessment.client});
  }
}

std::string Tally::plan_name(std::uint32_t plan) const {
  const auto plans = config_->policy->plans();
  return plan < plans.size() ? plans[plan] : "";
}

Totals::RouteAndPlan Tally::names_of(const Place& place) const {
  return {place.route == none ? "" : config_->policy->route(place.route).label, plan_name(place.plan)};
}

void Tally::add_to(Totals& totals) const {
  for (const auto& [place, counts] : requests_) totals.requests[names_of(place)] += counts;
  for (const auto& [place, counts] : decisions_) {
    totals.decisions[config_->policy->limits()[place.limit].name][names_of(place)] += counts;
  }
  for (const auto& [status, count] : statuses_) totals.statuses[status] += count;
  for (const auto [settings, counted] : std::views::zip(config_->settings.upstreams, upstreams_)) {
    UpstreamTotals& upstream = totals.upstreams[settings.name];
    upstream.requests += counted.requests;
    upstream.time += counted.time;
  }
  totals.duration += duration_;
  totals.store_time += store_time_;
  totals.delay += delay_;
}

std::vector<RefusedClient> Tally::refused_clients() const {
  std::vector<RefusedClient> clients;
  clients.reserve(refused_.size());
  for (const auto& [client, refusals] : refused_) {
    clients.push_back({.limit = config_->policy->limits()[client.limit].name,
                       .digest = client.digest,
                       .shadow = refusals.shadow,
                       .refusals = refusals.count,
                       .consumer = std::string(refusals.consumer),
                       .plan = plan_name(refusals.plan),
                       .address = refusals.address});
  }
  return clients;
}

}  // namespace penstock::telemetry
