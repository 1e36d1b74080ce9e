// What arrives on a socket.

#include <sys/socket.h>

#include "fuzz/targets.hpp"
#include "http/parsed.hpp"
#include "penstock/http/relay.hpp"
#include "penstock/net/proxy_protocol.hpp"
#include "penstock/redis/protocol.hpp"
#include "penstock/store/format.hpp"
#include "proxy/forwarding.hpp"
#include "proxy/meter.hpp"

namespace penstock::fuzz {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;

std::pair<net::Stream, net::Stream> connected(net::Loop& loop) {
  std::array<int, 2> ends{};
  require(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0, "a socket pair opens");
  return {net::Stream(loop, ends[0]), net::Stream(loop, ends[1])};
}

/// Passes one message on. False if it was refused or cut short.
net::Task<bool> relay(http::Kind kind, http::Connection& from, net::Stream& to) {
  http::Reader reader(kind);
  reader.start(from, 10s);
  const http::Trouble trouble = co_await reader.read_head(10s);
  if (trouble != http::Trouble::none) co_return false;
  const http::Head& head = reader.head();
  http::Writer writer;
  writer.start(to, 10s);
  if (kind == http::Kind::request) {
    if (proxy::forwards_left(head) == 0U) co_return false;
    const config::UpstreamServer server{{"upstream", 80}};
    proxy::write_forwarded_head(writer, head, {.peer = "::1", .client_ip_header = "X-Forwarded-For"}, {},
                                server, false);
  } else {
    writer.status_line(head.status, head.reason);
    for (const Field& field : head.fields) writer.field(field.name, field.value);
  }
  writer.end_head(head.framing == http::Framing::until_close ? http::Framing::chunked : head.framing,
                  head.content_length);
  co_await writer.send({}, reader.done());
  const http::Relayed relayed = co_await http::relay_body(reader, writer);
  co_return relayed.whole();
}

template <http::Kind kind>
void relay_message(std::string_view input) {
  input = input.substr(0, 8192);  // It must fit the sockets' buffers.
  static net::Loop loop;
  auto [sender, inbound] = connected(loop);
  auto [outbound, receiver] = connected(loop);
  sender.write_now({input});
  sender.shutdown_send();
  http::Connection from{std::move(inbound)};
  const bool whole = loop.run(relay(kind, from, outbound));
  std::string output(65536, '\0');
  output.resize(receiver.read_now(output).bytes);

  http::Parsed sent(kind, input);
  http::Parsed bit_by_bit(kind, input, 1 + input.size() % 7);
  const http::Parsed received(kind, output);
  sent.parser.end_of_input();
  bit_by_bit.parser.end_of_input();
  require(sent.parser.done() == bit_by_bit.parser.done(),
          "how a message is split does not decide whether it is taken");
  require(received.parser.done() == whole, "only a whole message looks whole");
  if (!whole) return;
  require(received.rest.empty(), "one message in is one message out");
  require(received.body == sent.body && bit_by_bit.body == sent.body, "the body is unchanged");
  require(received.parser.head().target == sent.parser.head().target, "the target is unchanged");
}

void proxy_header(std::string_view input) {
  const net::ProxyHeader header = net::parse_proxy_header(input);
  if (header.state != net::ProxyHeader::State::complete) return;
  require(header.length <= input.size(), "a header lies within its input");
  require(net::parse_proxy_header(input.substr(0, header.length)).source == header.source,
          "what follows does not matter");
}

void metered_body(std::string_view input) {
  const std::vector<std::string> path{"usage", "0", "n"};
  for (const Field field :
       {Field{"Content-Type", "text/event-stream"}, Field{"Content-Encoding", "gzip"}, Field{}}) {
    proxy::Meter at_once(path, {&field, 1});
    proxy::Meter in_halves(path, {&field, 1});
    at_once.feed(input);
    in_halves.feed(input.substr(0, input.size() / 2));
    in_halves.feed(input.substr(input.size() / 2));
    require(at_once.figure() == in_halves.figure(), "how a body is split does not change its figure");
    require(at_once.figure().value_or(0) >= 0, "a figure is not negative");
  }
}

void stored_value(std::string_view input) {
  using limit::Algorithm;
  const Time now{1'800'000'000s};
  for (const Algorithm algorithm :
       {Algorithm::token_bucket, Algorithm::leaky_bucket, Algorithm::fixed_window, Algorithm::sliding_window,
        Algorithm::sliding_log, Algorithm::quota, Algorithm::in_flight}) {
    limit::Rule rule;
    rule.algorithm = algorithm;
    rule.count = rule.burst = rule.queue = 10;
    rule.period = rule.ban = 1min;
    limit::Charge charge{&rule};
    std::string_view bytes = input;
    if (const auto state = store::take_state(bytes, rule, limit::shape_of(rule), 1))
      limit::judge(charge, *state, false, now);
    bytes = input;
    if (const auto ban = store::take_state(bytes, rule, limit::Shape::ban, 1)) {
      limit::judge_ban(charge, std::get<limit::Ban>(*ban), now);
    }
    require(charge.verdict.remaining >= 0 && charge.verdict.remaining <= rule.capacity(),
            "what remains is within the limit");
  }
}

void redis_reply(std::string_view input) {
  std::vector<redis::Reply> replies;
  redis::Decoder().feed(input, replies);
  for (const redis::Reply& reply : replies) {
    const auto redirection = redis::parse_redirection(reply.text, {"sender", 1});
    require(!redirection || redirection->slot < redis::slot_count, "a redirection names a slot that exists");
  }
}

std::string packed(std::initializer_list<std::pair<std::int64_t, std::size_t>> numbers) {
  std::string bytes;
  for (const auto& [value, size] : numbers) store::append_packed(bytes, value, size);
  return bytes;
}

}  // namespace

std::vector<Target> wire_targets() {
  constexpr std::int64_t then = 1'799'999'990'000'000;
  return {
      {"request",
       relay_message<http::Kind::request>,
       {"POST /a?b HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n3;x=\"y\"\r\nabc\r\n0\r\nT: "
        "1\r\n\r\nGET /",
        "PUT http://[::1]:80?x HTTP/1.0\r\nContent-Length: 2\r\nExpect: 100-continue\r\nX-Forwarded-For: "
        "a\r\n b\r\n\r\nab",
        "OPTIONS * HTTP/1.1\r\nHost: a\r\nConnection: upgrade, A\r\nA: 1\r\nUpgrade: "
        "websocket\r\nMax-Forwards: 2\r\n\r\n"}},
      {"response",
       relay_message<http::Kind::response>,
       {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n2\r\nbc\r\n0\r\n\r\n",
        "HTTP/1.0 404 \r\nSet-Cookie: a\r\n\r\nuntil the close",
        "HTTP/1.1 304 No\r\nContent-Length: 5\r\n\r\n"}},
      {"proxy_protocol",
       proxy_header,
       {"PROXY TCP4 192.0.2.7 192.0.2.1 1 2\r\nGET",
        "\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c\xc0\0\2\7\x7f\0\0\1\0\1\0\2GET"s}},
      {"metered_body",
       metered_body,
       {"data: {\"a\":\"\\\"\",\"usage\":[{\"n\":12.5}]}\r\n\r\ndata: [DONE]\n\n"}},
      {"stored_value",
       stored_value,
       {packed({{1, 1}, {3, 5}, {5, 6}, {then, 7}, {10, 5}, {60, 4}, {0, 7}}),
        packed({{1, 1}, {30, 5}, {5, 5}, {then, 7}, {then + 60'000'000, 7}, {then, 7}, {then, 7}})}},
      {"redis_reply", redis_reply, {"*2\r\n$2\r\nab\r\n:7\r\n-MOVED 3999 [::1]:6381\r\n$-1\r\n+OK\r\n"}},
  };
}

}  // namespace penstock::fuzz
