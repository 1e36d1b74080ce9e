#include "penstock/http/simple.hpp"

#include <fmt/format.h>

#include <boost/url/parse.hpp>

#include "penstock/http/incoming.hpp"

namespace penstock::http {
namespace {

using namespace std::chrono_literals;

constexpr Incoming::Timeouts serving_timeouts{.head = 10s, .body = 10s, .send = 30s};
constexpr Micros serving_idle = 75s;

net::Task<SimpleResponse> respond(Incoming& incoming, Trouble trouble, const SimpleHandler& handler,
                                  std::size_t max_body) {
  std::string body;
  std::optional<Fault> fault;
  if (trouble == Trouble::none) {
    fault = co_await incoming.collect_body(body, max_body);
  } else {
    fault = incoming.fault_for(trouble).value_or(Fault{400, "The head is incomplete."});
  }
  if (fault) co_return problem(fault->status, fault->detail);
  const Head& head = incoming.head();
  const SimpleRequest request{head.method, head.target, head.fields, body,
                              incoming.connection().stream.peer()};
  co_return co_await handler(request);
}

net::Task<> abort_after(net::Stream& stream, Micros timeout) {
  co_await stream.loop().sleep(timeout);
  stream.abort();
}

}  // namespace

SimpleResponse problem(int status, std::string_view detail) {
  return {status, std::string(problem_type), problem_json(status, detail)};
}

net::Task<> serve(net::Stream stream, const SimpleHandler& handler, std::size_t max_body) {
  Connection connection{std::move(stream)};
  Incoming incoming;
  for (bool open = true; open;) {
    open = co_await await_request(connection, serving_idle);
    if (!open) break;
    const Trouble trouble = co_await incoming.read_head(connection, serving_timeouts);
    const SimpleResponse response = co_await respond(incoming, trouble, handler, max_body);
    Writer& answer = incoming.begin_own_answer(response.status);
    for (const auto& [name, value] : response.fields) answer.field(name, value);
    co_await incoming.send_whole(response.content_type, response.body);
    open = co_await incoming.finish();
  }
}

net::Task<net::Result<std::string>> fetch(net::Loop& loop, std::string url, FetchOptions options) {
  const auto deadline = Clock::now() + options.timeout;
  const auto parsed = boost::urls::parse_uri(url);
  const bool secure = parsed && parsed->scheme_id() == boost::urls::scheme::https;
  if (!secure && !(parsed && parsed->scheme_id() == boost::urls::scheme::http)) {
    co_return net::fail("not an http:// or https:// URL");
  }
  std::optional<net::TlsClient> tls;
  try {
    if (secure) tls.emplace(options.tls);
  } catch (const std::runtime_error& error) {
    co_return net::fail(error.what());
  }
  const std::uint16_t default_port = secure ? 443 : 80;
  const HostPort server{parsed->host_address(), parsed->has_port() ? parsed->port_number() : default_port};
  auto dialled = co_await net::dial(loop, server, tls ? &*tls : nullptr, options.timeout);
  if (!dialled) co_return std::unexpected(dialled.error());

  Connection connection{std::move(*dialled)};
  const auto watchdog = abort_after(connection.stream, time_until(deadline));
  Writer writer;
  writer.start(connection.stream, options.timeout);
  writer.request_line("GET",
                      (parsed->encoded_path().empty() ? "/" : "") + std::string(parsed->encoded_target()));
  writer.field("Host", std::string(parsed->encoded_host_and_port()));
  writer.field("User-Agent", "penstock");
  writer.field("Connection", "close");
  writer.end_head(Framing::none, std::nullopt);
  co_await writer.send({}, true);

  Reader reader(Kind::response);
  Trouble trouble = Trouble::none;
  while (trouble == Trouble::none && reader.head().status < 200) {
    reader.start(connection, options.timeout);
    trouble = co_await reader.read_head(options.timeout);
  }
  const int status = reader.head().status;
  std::string body;
  if (trouble == Trouble::none) trouble = co_await reader.collect_body(body, options.max_body);
  if (trouble == Trouble::malformed) co_return net::fail("the answer is not valid HTTP");
  if (trouble != Trouble::none)
    co_return net::fail(watchdog.running() ? "the answer was cut short" : "timed out");
  if (body.size() > options.max_body) co_return net::fail("the answer is too large");
  if (status != 200) co_return net::fail(fmt::format("it answered {}", status));
  co_return body;
}

}  // namespace penstock::http
