#include <fmt/format.h>

#include <array>
#include <set>
#include <utility>

#include "penstock/base/text.hpp"
#include "penstock/cli/commands.hpp"
#include "penstock/config/units.hpp"
#include "penstock/control/jwks.hpp"
#include "penstock/policy/definition.hpp"
#include "penstock/policy/trace.hpp"
#include "wording.hpp"

namespace penstock::cli {
namespace {

/// Stands for a client on the internet (RFC 5737).
constexpr std::string_view default_peer = "203.0.113.1";

/// Owns the text that a policy::Request views.
class AskedRequest {
 public:
  explicit AskedRequest(const ExplainOptions& options) {
    const auto peer = Address::parse(options.ip.empty() ? default_peer : options.ip);
    if (!peer)
      throw config::Error(fmt::format("--ip: \"{}\" is not an IP address; write one such as 192.0.2.7",
                                      printable(options.ip)));
    if (options.method.empty() || options.method.find_first_of("/: ") != std::string::npos) {
      throw config::Error(
          fmt::format("METHOD: \"{}\" is not a method; write the method and then the URL, as in GET /login",
                      printable(options.method)));
    }
    for (std::string_view header : options.headers) {
      if (!header.contains(':')) throw config::Error("-H: a header has no colon; write -H 'Name: value'");
      const auto name = trim(take_until(header, ':'));
      fields_.push_back({name, trim(header)});
    }
    if (!options.body.empty() && !first_value(fields_, "Content-Type")) {
      fields_.push_back({"Content-Type", options.body.starts_with('{')
                                             ? "application/json"
                                             : "application/x-www-form-urlencoded"});
    }
    std::string_view url = options.url;
    url = url.substr(0, url.find('#'));
    if (const auto scheme = url.find("://"); scheme < url.find('/')) url.remove_prefix(scheme + 3);
    const auto host = url.substr(0, url.find_first_of("/?"));
    target_ = url.substr(host.size());
    if (!target_.starts_with('/')) target_.insert(0, "/");
    request = {.method = options.method,
               .target = target_,
               .host = first_value(fields_, "Host").value_or(host.substr(host.rfind('@') + 1)),
               .fields = fields_,
               .peer = *peer,
               .now = wall_now(),
               .body = options.body};
  }

  policy::Request request;

 private:
  std::vector<Field> fields_;
  std::string target_;
};

/// Throws if it gets none, since the token would then pass for an invalid one.
void require_keys(policy::JwtVerifier& verifier) {
  net::Loop loop;
  const auto taken = loop.run(control::fetch_keys(loop, verifier, std::chrono::seconds(10)));
  if (!taken) {
    throw std::runtime_error(
        fmt::format("the token cannot be checked, as jwks_url gave no keys: {}", taken.error().cause));
  }
}

void print_fact(std::string_view topic, std::string_view fact) {
  fmt::print("{:<10}{}\n", topic, printable(fact));
}

std::string client_text(const policy::Policy& policy, const policy::Request& request,
                        const policy::Assessment& assessment) {
  const std::string address = assessment.client.text();
  if (assessment.client != request.peer) {
    return fmt::format("{} (from {}, sent by the trusted proxy {})", address, policy.client_ip_header(),
                       request.peer.text());
  }
  if (!assessment.peer_trusted && first_value(request.fields, policy.client_ip_header())) {
    return fmt::format("{} (the peer; it is not in trusted_proxies, so its {} is ignored)", address,
                       policy.client_ip_header());
  }
  return address + " (the peer)";
}

void print_identity(const policy::Policy& policy, const policy::Assessment& assessment,
                    const policy::Trace& trace) {
  if (!trace.api_key.empty()) print_fact("API key", trace.api_key);
  if (!trace.user.empty()) print_fact("User", trace.user);

  if (!assessment.consumer.empty())
    print_fact("Consumer", fmt::format("{} ({})", assessment.consumer, trace.consumer));
  print_fact("Plan", fmt::format("{} ({})", policy.plans()[assessment.plan], trace.plan));
}

void print_handling(const config::Config& config, const policy::Assessment& assessment) {
  constexpr std::array<std::string_view, 3> priorities{" (priority low)", "", " (priority critical)"};
  const policy::Handling& handling = assessment.handling;
  print_fact("Route", assessment.route->label.empty() ? "none" : assessment.route->label);
  if (assessment.preflight) print_fact("", "a CORS preflight, which is counted apart from other requests");
  if (config.settings.mode == config::Mode::decide) return;
  print_fact("Upstream", handling.upstream
                             ? fmt::format("{}{}", config.settings.upstreams[*handling.upstream].name,
                                           priorities[std::to_underlying(handling.priority)])
                             : "none, so the answer is 404");
}

void print_limits(const policy::Policy& policy, const policy::Assessment& assessment,
                  const policy::Trace& trace) {
  fmt::print("\nLimits\n{}", trace.uses.empty() ? "  none\n" : "");
  std::size_t width = 0;
  for (const auto& use : trace.uses) width = std::max(width, policy.limits()[use.limit].name.size());
  std::set<std::pair<std::uint32_t, int>> shown;
  for (const auto& use : trace.uses) {
    if (!shown.emplace(use.limit, use.charge).second) continue;
    const policy::Limit& limit = policy.limits()[use.limit];
    std::string text = config::numbers_text(nullptr);
    if (use.charge >= 0) {
      const limit::Charge& charge = assessment.ticket.charges[use.charge];
      text = fmt::format("{}; by {}; cost {}", config::numbers_text(charge.rule), use.counted_by,
                         cost_text(limit, charge.cost));
      if (charge.rule != policy.rule(use.limit, assessment.plan)) text += "; the consumer's own numbers";
      if (charge.rule->shadow) text += "; shadow, so it never refuses";
    }
    fmt::print("  {:<{}}  {}\n", limit.name, width, printable(text));
  }
}

std::string match_text(const policy::Definition& definition, const policy::RouteRule& rule) {
  std::vector<std::string_view> skipped;
  for (const auto limit : rule.skip) skipped.push_back(definition.limits[limit].name);
  return fmt::format("matches{}{}{}", skipped.empty() ? "" : ", and skips ", fmt::join(skipped, ", "),
                     rule.continues ? ", and continues" : "");
}

void print_routes(const policy::Definition& definition, const policy::Trace& trace) {
  if (trace.readings.size() > 1) {
    fmt::print("\nBackends may read this request in {} ways, and it gets the limits of each.\n",
               trace.readings.size());
  }
  for (const auto& reading : trace.readings) {
    fmt::print("\nRoutes tried for {} {}\n", printable(reading.method), printable(reading.path));
    std::size_t width = 0;
    for (const auto& attempt : reading.attempts)
      width = std::max(width, definition.routes[attempt.route].route.label.size());
    for (const auto& [index, miss] : reading.attempts) {
      const policy::RouteRule& rule = definition.routes[index];
      fmt::print("  {:<{}}  {}\n", rule.route.label, width,
                 miss.empty() ? match_text(definition, rule) : "no: " + printable(miss));
    }
    if (const auto left = definition.routes.size() - reading.attempts.size(); left > 0) {
      fmt::print("  The first match wins, so the {} after it {} not tried.\n", left,
                 left == 1 ? "is" : "are");
    }
  }
}

}  // namespace

int explain(const Source& source, const ExplainOptions& options) {
  const config::Config config = config::load(source.file, source.flags);
  const policy::Policy& policy = *config.policy;
  const AskedRequest asked(options);
  policy::Assessor assessor;
  policy::Assessment assessment;
  policy::Trace trace;
  assessor.assess(policy, asked.request, assessment, &trace);
  if (policy.jwt() && policy.jwt()->take_unknown_key()) {
    require_keys(*policy.jwt());
    assessor.assess(policy, asked.request, assessment, &trace);
  }

  print_fact("Client", client_text(policy, asked.request, assessment));
  print_identity(policy, assessment, trace);
  if (assessment.step == policy::Step::reject) {
    print_fact("Rejected", fmt::format("with {}, before any limit. {}", assessment.rejection.status,
                                       assessment.rejection.detail));
    return 0;
  }
  print_handling(config, assessment);
  print_limits(policy, assessment, trace);
  print_routes(policy.definition(), trace);
  return 0;
}

}  // namespace penstock::cli
