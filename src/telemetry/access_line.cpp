#include "access_line.hpp"

#include <fmt/chrono.h>

#include <utility>

#include "decision.hpp"

namespace penstock::telemetry {
namespace {

using namespace std::string_view_literals;

constexpr std::int64_t micros_per_second = 1'000'000;
constexpr std::size_t max_user_agent = 256;

void append_fraction(std::string& out, std::int64_t micros) {
  // The leading 1 keeps the zeros, and then gives its place to the point.
  const auto point = out.size();
  append_number(out, micros_per_second + micros);
  out[point] = '.';
}

void add_text(std::string& out, std::string_view key, std::string_view text) {
  out += key;
  append_json_string(out, text);
}

void add_number(std::string& out, std::string_view key, std::int64_t number) {
  out += key;
  append_number(out, number);
}

void add_seconds(std::string& out, std::string_view key, Micros span) {
  const auto micros = std::max<std::int64_t>(span.count(), 0);
  add_number(out, key, micros / micros_per_second);
  append_fraction(out, micros % micros_per_second);
}

void add_limits(std::string& out, std::string_view key, const Report& report, Decision wanted) {
  bool any = false;
  for (const limit::Charge& charge : decided_charges(report)) {
    if (decision_of(charge, report.result) != wanted) continue;
    if (!any) out += key;
    add_text(out, std::exchange(any, true) ? ","sv : "["sv, charge.rule->name);
  }
  if (any) out += ']';
}

void add_clients(std::string& out, std::span<const limit::Charge> charges) {
  if (charges.empty()) return;
  out += R"(,"clients":)"sv;
  for (auto charge = charges.begin(); charge != charges.end(); ++charge) {
    // A path with two readings may charge one limit twice, and a JSON key must not repeat.
    const auto same_limit = [&](const limit::Charge& other) {
      return other.rule->index == charge->rule->index;
    };
    if (std::any_of(charges.begin(), charge, same_limit)) continue;
    add_text(out, charge == charges.begin() ? "{"sv : ","sv, charge->rule->name);
    out += R"(:")"sv;
    append_base64url(out, charge->client.view());
    out += '"';
  }
  out += '}';
}

void add_decision(std::string& out, const config::Config& config, const Report& report) {
  const policy::Assessment& assessment = *report.assessment;
  add_text(out, R"(,"route":)"sv, assessment.route->label);
  const auto plans = config.policy->plans();
  add_text(out, R"(,"plan":)"sv, assessment.plan < plans.size() ? plans[assessment.plan] : ""sv);
  if (!assessment.consumer.empty()) add_text(out, R"(,"consumer":)"sv, assessment.consumer);
  add_limits(out, R"(,"refused_by":)"sv, report, Decision::refused);
  add_limits(out, R"(,"shadow_refused_by":)"sv, report, Decision::shadow_refused);
  if (assessment.step == policy::Step::admit) add_clients(out, assessment.ticket.charges);

  const auto charges = decided_charges(report);
  if (charges.empty()) return;
  if (report.result == Result::refused) {
    add_number(out, R"(,"retry_after":)"sv, whole_seconds(assessment.ticket.wait));
    if (std::ranges::any_of(charges, [](const auto& charge) { return charge.verdict.banned; })) {
      out += R"(,"banned":true)"sv;
    }
  } else if (report.result == Result::admitted && assessment.ticket.delay > Micros::zero()) {
    add_seconds(out, R"(,"delay":)"sv, assessment.ticket.delay);
  }
}

void add_upstream(std::string& out, const config::Config& config, const Report& report) {
  const auto index = report.assessment->handling.upstream;
  if (!index) return;
  add_text(out, R"(,"upstream":)"sv, config.settings.upstreams[*index].name);
  add_seconds(out, R"(,"upstream_time":)"sv, report.upstream_time);
  if (report.fault != UpstreamFault::none) {
    add_text(out, R"(,"upstream_fault":)"sv, fault_names[std::to_underlying(report.fault)]);
  }
}

Time time_of(const Report& report) {
  if (!decided_charges(report).empty() && report.assessment->ticket.now != Time{}) {
    return report.assessment->ticket.now;
  }
  return report.request != nullptr && report.request->now != Time{} ? report.request->now : wall_now();
}

}  // namespace

void AccessLineFormat::append_time(std::string& out, Time time) {
  const auto second = std::chrono::floor<std::chrono::seconds>(time);
  if (second != second_) {
    second_ = second;
    second_text_ = fmt::format("{:%Y-%m-%dT%H:%M:%S}", fmt::gmtime(second.time_since_epoch().count()));
  }
  out += second_text_;
  append_fraction(out, (time - second).count());
}

void AccessLineFormat::append(std::string& out, const config::Config& config, const Report& report) {
  const policy::Assessment* assessment = routed(report);
  out += R"({"time":")"sv;
  append_time(out, time_of(report));
  out += R"(Z","ip":")"sv;
  (assessment != nullptr ? assessment->client : report.peer).append_to(out);
  out += '"';
  if (report.request != nullptr) {
    std::string_view target = report.request->target;
    add_text(out, R"(,"method":)"sv, report.request->method);
    add_text(out, R"(,"host":)"sv, report.request->host);
    add_text(out, R"(,"path":)"sv, take_until(target, '?'));
  }
  add_number(out, R"(,"status":)"sv, report.status);
  add_seconds(out, R"(,"duration":)"sv, report.duration);
  add_text(out, R"(,"result":)"sv, result_names[std::to_underlying(report.result)]);
  if (assessment != nullptr) add_decision(out, config, report);
  if (report.assessment != nullptr && report.assessment->step == policy::Step::reject) {
    add_text(out, R"(,"reason":)"sv, report.assessment->rejection.detail);
  }
  if (assessment != nullptr && (report.forwarded || report.fault != UpstreamFault::none)) {
    add_upstream(out, config, report);
  }
  add_number(out, R"(,"bytes":)"sv, static_cast<std::int64_t>(report.body_bytes_sent));
  if (report.request != nullptr) {
    if (const auto agent = first_value(report.request->fields, "User-Agent")) {
      add_text(out, R"(,"user_agent":)"sv, agent->substr(0, max_user_agent));
    }
  }
  out += "}\n"sv;
}

}  // namespace penstock::telemetry
