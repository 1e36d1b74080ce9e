#include "proposal.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "penstock/limit/rule.hpp"
#include "wording.hpp"

namespace penstock::replay {
namespace {

using namespace std::chrono_literals;

constexpr Caution for_site{.least = 60, .surely_ordinary = 80};
constexpr Caution for_endpoint{.least = 30, .surely_ordinary = 80};
/// Much of a login's traffic can be guessing.
constexpr Caution for_login{.least = 10, .surely_ordinary = 50};
/// With fewer clients than this, an endpoint's traffic does not tell what is ordinary.
constexpr std::size_t enough_clients = 5;
/// The share of all requests, in percent, from which an endpoint may get a limit of its own.
constexpr std::uint64_t busy_percent = 5;
constexpr std::size_t most_logins = 10;
constexpr std::string_view methods[] = {"GET", "POST", "PUT", "PATCH", "DELETE"};

std::string evidence(std::string_view measure, const Estimate& found) {
  std::string text = fmt::format("{}: median {}, ordinary {}, highest {}", measure, grouped(found.median),
                                 grouped(found.ordinary), grouped(found.highest));
  if (found.outliers > 0) text += "; " + counted(found.outliers, "outlier");
  if (found.is_least) text += "; at the minimum";
  return text;
}

/// Adds a token bucket to `proposal`, and returns its rate a minute.
std::int64_t add_bucket(Proposal& proposal, std::span<const Visit> visits, Caution caution) {
  const Figures peaks = peaks_within(visits, 1min);
  const Estimate rate = estimate(peaks, caution);
  caution.least = std::max(caution.least, rate.limit / 10);
  const Estimate burst = estimate(bursts_needed(visits, rate.limit), caution);
  proposal.clients = peaks.size();
  proposal.settings = {{fmt::format("rate: {}/min", rate.limit), evidence("busiest minute", rate)},
                       {fmt::format("burst: {}", burst.limit), evidence("burst needed", burst)}};
  return rate.limit;
}

Proposal for_guessing(const Endpoint& login, std::span<const Visit> visits) {
  const Figures peaks = peaks_within(visits, 15min);
  Estimate rate = estimate(peaks, for_login);
  std::string reason = evidence("busiest 15 minutes", rate);
  if (peaks.size() < enough_clients) {
    rate.limit = for_login.least;
    reason = fmt::format("a common choice, as there are too few addresses to tell; highest {}",
                         grouped(rate.highest));
  }
  return {.name = login.name(),
          .purpose = login.match() + " looks like a login, so it is held tightly against guessing.",
          .endpoint = &login,
          .clients = peaks.size(),
          .settings = {{"algorithm: sliding_log"},
                       {fmt::format("rate: {}/15min", std::min(rate.limit, limit::max_entries)), reason}}};
}

std::vector<Visit> visits_to(const Endpoint* endpoint, std::span<const Visit> visits,
                             const Endpoints::Grouping& grouping) {
  std::vector<Visit> own;
  own.reserve(endpoint->requests);
  std::ranges::copy_if(visits, std::back_inserter(own), [&](const Visit& visit) {
    return &grouping.endpoints[grouping.endpoint_of_shape[visit.shape]] == endpoint;
  });
  return own;
}

/// Not the front page, not a probe, and not a pattern that starts with an id and so would catch other pages.
bool may_be_tightened(const Endpoint& endpoint) {
  return !endpoint.segments.empty() && endpoint.segments.front() != "{}" &&
         !list_contains("health,healthz,healthcheck,livez,ready,readyz,ping,metrics",
                        endpoint.segments.back());
}

void make_names_unique(std::vector<Proposal>& proposals) {
  Numbering<std::string> taken;
  for (Proposal& proposal : proposals) {
    const std::string stem = proposal.name;
    for (int copy = 2; taken.contains(proposal.name); ++copy)
      proposal.name = fmt::format("{}-{}", stem, copy);
    taken.number(proposal.name);
  }
}

}  // namespace

std::vector<const Endpoint*> busiest(const Endpoints::Grouping& grouping) {
  std::vector<const Endpoint*> ranked;
  for (const Endpoint& endpoint : grouping.endpoints) {
    const bool is_plain_method = std::ranges::count(methods, endpoint.method) > 0;
    if (endpoint.served > 0 && is_plain_method && !endpoint.is_asset()) ranked.push_back(&endpoint);
  }
  std::ranges::sort(ranked, [](const Endpoint* a, const Endpoint* b) {
    return std::tie(b->requests, a->segments, a->method) < std::tie(a->requests, b->segments, b->method);
  });
  return ranked;
}

std::vector<Proposal> propose(std::span<const Visit> visits, Micros length,
                              const Endpoints::Grouping& grouping) {
  std::vector<Proposal> proposals{{.name = "per-ip", .purpose = "Every request."}};
  const std::int64_t per_minute = add_bucket(proposals.front(), visits, for_site);

  if (length >= 2h) {
    const Figures peaks = peaks_within(visits, 1h);
    const Estimate rate = estimate(peaks, {per_minute * 10, for_site.surely_ordinary});
    if (rate.limit <= per_minute * 30) {
      proposals.push_back(
          {.name = "per-ip-hourly",
           .purpose = "Every request, against clients that stay just under per-ip for hours.",
           .clients = peaks.size(),
           .settings = {{"algorithm: sliding_window"},
                        {fmt::format("rate: {}/h", rate.limit), evidence("busiest hour", rate)}}});
    }
  }

  std::size_t logins = 0;
  for (const Endpoint* endpoint : busiest(grouping)) {
    if (endpoint->is_login()) {
      if (++logins <= most_logins)
        proposals.push_back(for_guessing(*endpoint, visits_to(endpoint, visits, grouping)));
    } else if (endpoint->requests * 100 >= visits.size() * busy_percent && may_be_tightened(*endpoint)) {
      Proposal own{.name = endpoint->name(),
                   .purpose = endpoint->match() + " is busy, and its clients need less than per-ip allows.",
                   .endpoint = endpoint};
      const std::int64_t rate = add_bucket(own, visits_to(endpoint, visits, grouping), for_endpoint);
      if (own.clients >= enough_clients && rate < per_minute) proposals.push_back(std::move(own));
    }
  }
  make_names_unique(proposals);
  return proposals;
}

}  // namespace penstock::replay
