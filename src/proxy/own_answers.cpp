#include "own_answers.hpp"

#include <boost/algorithm/string/replace.hpp>
#include <random>

#include "limit_fields.hpp"

namespace penstock::proxy {
namespace {

constexpr std::string_view problem_types = "https://iana.org/assignments/http-problem-types#";

/// What to send as Access-Control-Allow-Origin, if the request's origin is allowed.
std::optional<std::string_view> allowed_origin(const config::Cors& cors, Fields request) {
  const auto origin = cors.origins.empty() ? std::nullopt : first_value(request, "origin");
  if (!origin) return std::nullopt;
  for (const std::string& allowed : cors.origins) {
    if (allowed == "*") return cors.credentials ? *origin : std::string_view(allowed);
    if (iequals(allowed, *origin)) return origin;
  }
  return std::nullopt;
}

Micros random_up_to(Micros most) {
  if (most == Micros::zero()) return most;
  thread_local std::minstd_rand random(std::random_device{}());
  return Micros(std::uniform_int_distribution<Micros::rep>(0, most.count())(random));
}

void begin_typed_problem(std::string& body, std::string_view type, int status) {
  body.assign(R"({"type":")").append(problem_types).append(type);
  body.append(R"(","title":")").append(status == 503 ? "Service Unavailable" : "Too Many Requests");
  append_number(body.append(R"(","status":)"), status);
}

}  // namespace

void expose_limit_fields(http::Writer& out, const config::Dialects& dialects) {
  out.field("Access-Control-Expose-Headers", "Retry-After",
            dialects.ietf ? ", RateLimit, RateLimit-Policy" : "",
            dialects.ietf_06 ? ", RateLimit-Limit, RateLimit-Remaining, RateLimit-Reset" : "",
            dialects.x_ratelimit ? ", X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset" : "");
}

http::Writer& OwnAnswers::begin(int status, Micros jitter) {
  const config::Settings& settings = generation_.settings;
  http::Writer& out = incoming_.begin_own_answer(status);
  if (assessment_ != nullptr)
    LimitFields(settings.headers, generation_.policy, assessment_->ticket, jitter).write(out);
  if (!settings.cors.origins.empty()) out.field("Vary", "Origin");
  if (const auto origin = allowed_origin(settings.cors, incoming_.head().fields)) {
    out.field("Access-Control-Allow-Origin", *origin);
    if (settings.cors.credentials) out.field("Access-Control-Allow-Credentials", "true");
    expose_limit_fields(out, settings.headers);
  }
  return out;
}

OwnAnswers::Sent OwnAnswers::problem(http::Fault fault) {
  http::Writer& out = begin(fault.status);
  if (fault.status == 401) out.field("WWW-Authenticate", "Bearer");
  return incoming_.send_whole(http::problem_type, http::problem_json(fault.status, fault.detail));
}

OwnAnswers::Sent OwnAnswers::overloaded(std::string_view detail) {
  begin(503).field("Retry-After", 1);
  std::string body;
  begin_typed_problem(body, "temporary-reduced-capacity", 503);
  append_json_string(body.append(R"(,"detail":)"), detail);
  return incoming_.send_whole(http::problem_type, body.append(",\"retry_after\":1}\n"));
}

OwnAnswers::Sent OwnAnswers::success(std::string_view content_type, std::string_view body) {
  begin(200);
  return incoming_.send_whole(content_type, body);
}

OwnAnswers::Sent OwnAnswers::refusal() {
  const config::Settings& settings = generation_.settings;
  // To a front proxy that asks for a decision, a 204 would mean that the request may pass.
  if (assessment_->preflight && settings.mode == config::Mode::proxy &&
      allowed_origin(settings.cors, incoming_.head().fields)) {
    return pass_preflight();
  }
  const policy::Refusal& style = *assessment_->handling.refusal;
  const Micros jitter = random_up_to(style.jitter);
  const std::int64_t wait = retry_seconds(assessment_->ticket.wait + jitter);
  http::Writer& out = begin(style.status, jitter);
  out.field("Retry-After", wait);
  if (style.status != 429) out.field("Cache-Control", "no-store");  // Caches know only 429 to be passing.

  thread_local std::string names;
  thread_local std::string body;
  const std::string_view quote = style.body ? "" : "\"";
  names.clear();
  for (const limit::Charge& charge : assessment_->ticket.charges) {
    if (charge.verdict.allowed || !is_shown(generation_.policy, assessment_->ticket, charge)) continue;
    names.append(names.empty() ? "" : ",").append(quote).append(charge.rule->name).append(quote);
  }
  if (style.body) {
    body = *style.body;
    boost::replace_all(body, "{retry_after}", std::to_string(wait));
    boost::replace_all(body, "{limit}", names);
  } else {
    begin_typed_problem(body, "quota-exceeded", style.status);
    append_number(body.append(R"(,"violated-policies":[)").append(names).append(R"(],"retry_after":)"), wait);
    body.append("}\n");
  }
  return incoming_.send_whole(style.content_type, body);
}

/// A browser shows a script nothing of a failed preflight. So it passes, and the real request decides.
OwnAnswers::Sent OwnAnswers::pass_preflight() {
  const Fields request = incoming_.head().fields;
  http::Writer& out = begin(204);
  out.field("Access-Control-Allow-Methods",
            first_value(request, "access-control-request-method").value_or(""));
  if (const auto wanted = first_value(request, "access-control-request-headers"))
    out.field("Access-Control-Allow-Headers", *wanted);
  out.field("Access-Control-Max-Age", 0);
  return incoming_.send_whole({}, {});
}

}  // namespace penstock::proxy
