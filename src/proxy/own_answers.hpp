#pragma once

#include "generation.hpp"
#include "penstock/http/incoming.hpp"

namespace penstock::proxy {

/// The answers that the proxy writes itself, to one request.
class OwnAnswers {
 public:
  /// `assessment` is null unless the store has decided on it.
  OwnAnswers(http::Incoming& incoming, const Generation& generation, const policy::Assessment* assessment)
      : incoming_(incoming), generation_(generation), assessment_(assessment) {}

  using Sent = net::Task<std::error_code>;

  Sent problem(http::Fault fault);
  /// A 503 that invites a retry.
  Sent overloaded(std::string_view detail);
  Sent refusal();
  Sent success(std::string_view content_type = {}, std::string_view body = {});

 private:
  http::Writer& begin(int status, Micros jitter = {});
  Sent pass_preflight();

  http::Incoming& incoming_;
  const Generation& generation_;
  const policy::Assessment* assessment_;
};

/// Lets a browser's script read the fields that tell of limits.
void expose_limit_fields(http::Writer& out, const config::Dialects& dialects);

}  // namespace penstock::proxy
