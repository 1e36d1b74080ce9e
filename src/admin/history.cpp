#include "history.hpp"

namespace penstock::admin {
namespace {

using telemetry::Decision;
using telemetry::Result;

constexpr std::size_t max_points = 300;
constexpr std::size_t rate_samples = 10;

void add(Flow& flow, std::uint64_t admitted, std::uint64_t refused, std::uint64_t shadow_refused) {
  flow.admitted += static_cast<double>(admitted);
  flow.refused += static_cast<double>(refused);
  flow.shadow_refused += static_cast<double>(shadow_refused);
}

History::Flows flows_of(const telemetry::Totals& totals) {
  History::Flows flows;
  for (const auto& [place, counts] : totals.requests) {
    add(flows.all, counts[Result::admitted], counts[Result::refused], 0);
    add(flows.routes[place.route], counts[Result::admitted], counts[Result::refused], 0);
  }
  for (const auto& [limit, places] : totals.decisions) {
    for (const auto& [place, counts] : places) {
      const auto shadow_refused = counts[Decision::shadow_refused];
      add(flows.limits[limit], counts[Decision::admitted], counts[Decision::refused], shadow_refused);
      add(flows.routes[place.route], 0, 0, shadow_refused);
      add(flows.all, 0, 0, shadow_refused);
    }
  }
  return flows;
}

Flow rate_between(const Flow& before, const Flow& after, std::chrono::duration<double> span) {
  if (span.count() <= 0) return {};
  return {(after.admitted - before.admitted) / span.count(), (after.refused - before.refused) / span.count(),
          (after.shadow_refused - before.shadow_refused) / span.count()};
}

std::map<std::string, Flow> rates_between(std::map<std::string, Flow> before,
                                          std::map<std::string, Flow> after,
                                          std::chrono::duration<double> span) {
  for (auto& [name, flow] : after) flow = rate_between(before[name], flow, span);
  return after;
}

}  // namespace

void History::sample(const telemetry::Totals& totals, Clock::time_point now, Time wall) {
  Flows flows = flows_of(totals);
  if (!recent_.empty()) {
    points_.push_back({wall, rate_between(recent_.back().totals.all, flows.all, now - recent_.back().time)});
  }
  recent_.push_back({now, std::move(flows)});
  if (points_.size() > max_points) points_.pop_front();
  if (recent_.size() > rate_samples + 1) recent_.pop_front();
}

History::Flows History::rates() const {
  const Flows& before = recent_.front().totals;
  const auto span = recent_.back().time - recent_.front().time;
  return {rate_between(before.all, totals().all, span), rates_between(before.limits, totals().limits, span),
          rates_between(before.routes, totals().routes, span)};
}

}  // namespace penstock::admin
