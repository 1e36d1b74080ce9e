#pragma once

#include <string>

#include "penstock/http/head.hpp"

// What RFC 9110 and 9112 ask of a gateway beyond the grammar. Each call completes a head whose start line,
// fields and Content-Length are parsed, and takes the connection's own fields out of it.
namespace penstock::http {

/// `spare` holds a target that had to be rewritten.
std::optional<Fault> complete_request(Head& head, std::string& spare);
std::optional<Fault> complete_response(Head& head, bool answers_head);

}  // namespace penstock::http
