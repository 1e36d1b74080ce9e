#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "penstock/base/field.hpp"
#include "penstock/net/stream.hpp"

// HTTP with whole bodies in memory, for the admin listener and for fetching small documents.
namespace penstock::http {

struct SimpleRequest {
  std::string_view method;
  std::string_view target;
  Fields fields;
  std::string_view body;
  Address peer;
};

struct SimpleResponse {
  int status = 200;
  std::string content_type;
  std::string body;
  std::vector<std::pair<std::string, std::string>> fields;
};

/// An `application/problem+json` answer.
SimpleResponse problem(int status, std::string_view detail);

using SimpleHandler = std::function<net::Task<SimpleResponse>(const SimpleRequest&)>;

/// Serves one connection until it ends. A body over `max_body` gets 413.
net::Task<> serve(net::Stream stream, const SimpleHandler& handler, std::size_t max_body);

struct FetchOptions {
  TlsOptions tls;
  Micros timeout = std::chrono::seconds(10);
  std::size_t max_body = 1 << 20;
};

/// The body at an http:// or https:// URL. Any status but 200 is a failure, a redirect too.
net::Task<net::Result<std::string>> fetch(net::Loop& loop, std::string url, FetchOptions options);

}  // namespace penstock::http
