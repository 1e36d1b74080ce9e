#pragma once

#include <string>
#include <string_view>

#include "penstock/http/simple.hpp"
#include "penstock/policy/policy.hpp"

// Reading a request to the admin listener. Each function throws a Refusal for what it cannot accept.
namespace penstock::admin {

struct Refusal : std::exception {
  Refusal(int status, std::string_view detail) : response(http::problem(status, detail)) {}
  Refusal(int status, std::string_view detail, std::string_view field, std::string_view value)
      : Refusal(status, detail) {
    response.fields.emplace_back(field, value);
  }

  http::SimpleResponse response;
};

inline http::SimpleResponse json(std::string body) {
  return {200, "application/json", std::move(body) + '\n'};
}

void require_token(Fields fields, std::string_view token);
/// `allowed` is a list such as `GET, DELETE`. GET covers HEAD.
void require_method(const http::SimpleRequest& request, std::string_view allowed);
std::string decode_segment(std::string_view text);

/// The counter that the query of /api/usage names. Its rule is null if the client is unlimited.
limit::Charge counter_named(const policy::Policy& policy, std::string_view query);

}  // namespace penstock::admin
