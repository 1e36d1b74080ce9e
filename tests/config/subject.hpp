#pragma once

#include <gmock/gmock.h>

#include "penstock/config/config.hpp"

namespace penstock::config {

/// A request, with the defaults that most tests want.
struct Ask {
  std::string target = "/";
  std::vector<Field> fields;
  std::string method = "GET";
  std::optional<std::string> body;
  std::string host = "example.com";
  std::string peer = "203.0.113.1";
};

inline Config parse_with_upstream(std::string_view yaml) {
  return parse(yaml, "f.yaml", {.upstream = "http://backend"});
}

/// The lines of the Error that `action` throws.
template <class Action>
std::vector<std::string> faults_of(Action action) {
  std::vector<std::string> lines;
  try {
    action();
  } catch (const Error& error) {
    for (std::string_view rest = error.what(); !rest.empty();) lines.emplace_back(take_until(rest, '\n'));
  }
  return lines;
}

inline std::string repeated(std::string_view text, std::size_t times) {
  std::string out;
  while (times-- > 0) out += text;
  return out;
}

/// A policy read from YAML, and an assessor for it.
class Subject {
 public:
  explicit Subject(std::string_view yaml) : config(parse_with_upstream(yaml)) {}

  const policy::Assessment& assess(const Ask& ask) {
    const policy::Request request{ask.method, ask.target, ask.host, ask.fields, *Address::parse(ask.peer),
                                  wall_now(), ask.body};
    assessor_.assess(*config.policy, request, assessment_);
    return assessment_;
  }

  /// The limits charged, as in `a b*5`; or `body` if it is wanted; or the status of a rejection.
  std::string outcome(const Ask& ask) {
    assess(ask);
    if (assessment_.step == policy::Step::read_body) return "body";
    if (assessment_.step == policy::Step::reject) return std::to_string(assessment_.rejection.status);
    std::string text;
    for (const limit::Charge& charge : assessment_.ticket.charges) {
      text += (text.empty() ? "" : " ") + charge.rule->name +
              (charge.cost == 1 ? "" : "*" + std::to_string(charge.cost));
    }
    return text;
  }

  /// Whom the first limit counts.
  limit::Digest client(const Ask& ask) { return assess(ask).ticket.charges.at(0).client; }
  std::string plan(const Ask& ask) { return config.policy->plans()[assess(ask).plan]; }

  Config config;

 private:
  policy::Assessor assessor_;
  policy::Assessment assessment_;
};

}  // namespace penstock::config
