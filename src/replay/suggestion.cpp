#include "penstock/replay/suggestion.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "clients.hpp"
#include "line_parser.hpp"
#include "penstock/replay/simulation.hpp"
#include "proposal.hpp"
#include "timestamp.hpp"
#include "wording.hpp"

namespace penstock::replay {
namespace {

constexpr std::size_t endpoints_listed = 10;
constexpr std::size_t clients_listed = 10;

std::string outcome_of(const LimitReport& limit, std::size_t clients) {
  return fmt::format("Would refuse {} of {} and touch {} of {} ({}).", grouped(limit.refused),
                     counted(limit.requests, "request"), grouped(limit.clients_refused),
                     counted(clients, "address"), share(limit.clients_refused, clients));
}

/// With a report, each limit says what it would have done.
std::string limits_yaml(const std::vector<Proposal>& proposals, const Report* report) {
  std::string out = "limits:";
  for (const Proposal& proposal : proposals) {
    out += fmt::format("\n  # {}\n", proposal.purpose);
    if (report != nullptr) {
      const auto limit = std::ranges::find(report->limits, proposal.name, &LimitReport::name);
      out += fmt::format("  # {}\n", outcome_of(*limit, proposal.clients));
    }
    std::vector<Row> rows;
    for (const auto& [yaml, evidence] : proposal.settings)
      rows.push_back({yaml, evidence.empty() ? "" : "# " + evidence});
    out += fmt::format("  {}:\n{}", proposal.name, table(rows, "<<", "    "));
  }
  return out;
}

std::string routes_yaml(const std::vector<Proposal>& proposals) {
  std::vector<std::string_view> always;
  std::vector<const Proposal*> routed;
  for (const Proposal& proposal : proposals) {
    if (proposal.endpoint == nullptr) always.push_back(proposal.name);
    if (proposal.endpoint != nullptr) routed.push_back(&proposal);
  }
  // The first match wins, so `/users/me` must stand before `/users/{id}`, and `/login.json` before `/login`.
  const auto breadth = [](const Proposal* proposal) {
    const auto& segments = proposal->endpoint->segments;
    return std::tuple(std::ranges::count(segments, "*"), std::ranges::count(segments, "{}"),
                      -std::ssize(proposal->endpoint->match()));
  };
  std::ranges::stable_sort(routed, {}, breadth);
  std::string out =
      fmt::format("\nalways: [{}]\n{}", fmt::join(always, ", "), routed.empty() ? "" : "routes:\n");
  for (const Proposal* proposal : routed) {
    out += fmt::format("  - {{match: \"{}\", limits: [{}]}}\n", proposal->endpoint->match(), proposal->name);
  }
  return out;
}

std::string introduction(const Report& report) {
  std::string out = fmt::format(
      "# Suggested from {} by {}, {} to {}.\n"
      "# Together these limits would have refused {} ({}) and touched {} ({}).\n#\n"
      "# Each number is twice the ordinary figure beside it, or a minimum. Ordinary is what 99% of addresses "
      "stay\n"
      "# within, once outliers far above all the others are left out. Try the file with `penstock "
      "simulate`,\n"
      "# and run each limit with `shadow: true` before you enforce it.\n",
      counted(report.requests, "request"), counted(report.clients, "address"), format_time(report.span.first),
      format_time(report.span.last), counted(report.refused, "request"),
      share(report.refused, report.requests), counted(report.clients_refused, "address"),
      share(report.clients_refused, report.clients));
  if (report.clients < 20 || report.span.last - report.span.first < std::chrono::hours(1)) {
    out +=
        "#\n# This is little traffic to go by. A whole day's log, with the clients' own addresses, gives "
        "better numbers.\n";
  }
  if (report.reading.skipped > 0) {
    out +=
        fmt::format("#\n# Skipped {} with no request, such as:\n", counted(report.reading.skipped, "line"));
  }
  for (const SkippedLine& line : report.reading.first_skipped) {
    // Some YAML readers end a comment at U+2028.
    std::string text = report.reading.describe(line);
    std::ranges::replace_if(text, [](unsigned char c) { return c > '~'; }, '?');
    out += fmt::format("#   {}\n", text);
  }
  return out;
}

std::string clients_comment(const Report& report) {
  std::vector<Row> rows;
  for (const ClientReport& client : report.most_refused) {
    if (rows.size() == clients_listed) break;
    rows.push_back({client.name, fmt::format("{} of {}", grouped(client.refused), grouped(client.requests)),
                    fmt::to_string(fmt::join(client.limits, ", "))});
  }
  if (rows.empty()) return "";
  return "\n# The most refused. Make any that is yours a consumer with its own numbers:\n" +
         table(rows, "<><", "#   ");
}

std::string endpoints_comment(const Endpoints::Grouping& grouping, std::uint64_t requests) {
  std::vector<Row> rows;
  for (const Endpoint* endpoint : busiest(grouping)) {
    if (rows.size() == endpoints_listed) break;
    rows.push_back({grouped(endpoint->requests), share(endpoint->requests, requests), endpoint->match()});
  }
  return rows.empty() ? "" : "\n# The busiest endpoints:\n" + table(rows, ">><", "#   ");
}

}  // namespace

struct Suggestion::Traffic {
  std::vector<Visit> visits;
  Clients clients;
  Numbering<ClientId> client_numbers;
  Endpoints endpoints;
  std::set<Cidr> proxies;

  /// A private peer that forwards for others is a load balancer, and no client.
  Address client_of(const Entry& entry) {
    Address client = entry.peer;
    auto chain = first_value(entry.fields, "X-Forwarded-For").value_or("");
    while (!chain.empty() && client.is_private()) {
      const auto comma = chain.rfind(',');
      const auto hop = parse_peer(trim(chain.substr(comma + 1)));
      if (!hop) break;
      const int bits = client.is_v4() ? 120 : 64;
      proxies.insert({client.masked(bits), bits});
      client = *hop;
      chain = chain.substr(0, comma == std::string_view::npos ? 0 : comma);
    }
    return client;
  }

  [[nodiscard]] std::string settings_yaml() const {
    std::string out = "\nupstream: http://127.0.0.1:3000  # Put your backend here.\n";
    std::vector<std::string> ranges;
    for (const Cidr& range : proxies) {
      ranges.push_back(fmt::format("\"{}/{}\"", range.base.text(), range.base.is_v4() ? 24 : 64));
    }
    if (!ranges.empty()) {
      out += fmt::format("trusted_proxies: [{}]  # These sent X-Forwarded-For. Check that all are yours.\n",
                         fmt::join(ranges, ", "));
    }
    return out + '\n';
  }

  /// What the proxy itself makes of the proposed file, rather than an estimate.
  [[nodiscard]] Report replay(const std::string& yaml, const Reading& reading) const {
    const config::Config config = config::parse(yaml, "the suggestion");
    Simulation simulation(config);
    std::uint32_t line = 0;
    for (const Visit& visit : visits) {
      const ClientId client = client_numbers[visit.client];
      const Endpoints::Example& example = endpoints.example(visit.shape);
      simulation.add({.line = ++line,
                      .time = visit.time,
                      .peer = Clients::address(client),
                      .peer_name = clients.given_name(client),
                      .method = example.method,
                      .target = example.path});
    }
    return std::move(simulation).run(reading, {});
  }
};

Suggestion::Suggestion() : traffic_(std::make_unique<Traffic>()) {}

Suggestion::~Suggestion() = default;

void Suggestion::add(const Entry& entry) {
  const ClientId client = traffic_->clients.identify(traffic_->client_of(entry), entry.peer_name);
  traffic_->visits.push_back(
      {entry.time, traffic_->client_numbers.number(client), traffic_->endpoints.add(entry)});
}

std::string Suggestion::write(const Reading& reading) && {
  std::vector<Visit>& visits = traffic_->visits;
  std::ranges::stable_sort(visits, {},
                           [](const Visit& visit) { return std::pair(visit.client, visit.time); });
  const auto [first, last] = std::ranges::minmax(visits, {}, &Visit::time);
  const auto grouping = traffic_->endpoints.group();
  const auto proposals = propose(visits, last.time - first.time, grouping);

  const std::string settings = traffic_->settings_yaml();
  const std::string routes = routes_yaml(proposals);
  const Report report = traffic_->replay(settings + limits_yaml(proposals, nullptr) + routes, reading);
  return introduction(report) + settings + limits_yaml(proposals, &report) + routes +
         clients_comment(report) + endpoints_comment(grouping, report.requests);
}

}  // namespace penstock::replay
