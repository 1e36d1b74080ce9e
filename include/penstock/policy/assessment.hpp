#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "penstock/base/address.hpp"
#include "penstock/base/field.hpp"
#include "penstock/limit/ticket.hpp"
#include "penstock/policy/route.hpp"

namespace penstock::policy {

/// A request, live or from a log.
struct Request {
  std::string_view method;
  std::string_view target;  ///< Path and query as sent, or `*`.
  std::string_view host;    ///< As sent, port included. May be empty.
  Fields fields;
  Address peer;  ///< The socket's peer, or the source that the PROXY protocol named.
  Time now;
  std::optional<std::string_view> body;  ///< Without framing, its content coding untouched. None until read.
  /// What an access log says of credentials that it does not hold. Never set for a live request.
  std::string_view logged_consumer;
  std::string_view logged_plan;
};

enum class Step : std::uint8_t {
  admit,      ///< Ask the store about `ticket`.
  read_body,  ///< Assess again with the body.
  reject,     ///< Answer `rejection`.
};

struct Rejection {
  int status = 400;
  std::string_view detail;  ///< Static text, with nothing of the request in it.
};

/// What the policy makes of a request. Reused between requests; valid as long as its policy.
struct Assessment {
  Step step = Step::admit;
  Rejection rejection;
  const Route* route = nullptr;  ///< The last route that matched, or the policy's route for no match.
  Handling handling;             ///< Of all the routes that matched.
  Address client;
  bool peer_trusted = false;
  bool preflight = false;     ///< A CORS preflight, and `cors` is configured.
  std::uint32_t plan = 0;     ///< Into Policy::plans().
  std::string_view consumer;  ///< Empty unless the client is a named consumer.
  limit::Ticket ticket;
};

}  // namespace penstock::policy
