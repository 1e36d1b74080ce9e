#pragma once

#include "penstock/control/controller.hpp"
#include "penstock/http/simple.hpp"

// The calls that read or change the fleet's state. Their caller has shown the token. They may throw a
// Refusal.
namespace penstock::admin {

net::Task<http::SimpleResponse> answer_usage(control::Controller& control, const http::SimpleRequest& request,
                                             std::string_view query);

net::Task<http::SimpleResponse> answer_override(control::Controller& control,
                                                const http::SimpleRequest& request,
                                                config::Override::Kind kind, std::string name);

}  // namespace penstock::admin
