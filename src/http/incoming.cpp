#include "penstock/http/incoming.hpp"

#include <fmt/format.h>

namespace penstock::http {
namespace {

using namespace std::chrono_literals;

/// An unwanted body up to this size is read and dropped, which is cheaper than a new connection.
constexpr std::uint64_t worth_discarding = std::uint64_t{64} * 1024;
constexpr Micros linger_silence = 2s;
constexpr Micros linger_total = 30s;

}  // namespace

net::Task<bool> await_request(Connection& connection, Micros timeout) {
  net::Buffer& input = connection.input;
  // Empty lines are allowed, but cannot keep a connection open for ever.
  for (int reads = 0; reads < 8;) {
    while (!input.empty() && (input.unread()[0] == '\r' || input.unread()[0] == '\n')) input.consume(1);
    if (!input.empty()) co_return true;
    const auto got = co_await Receive(connection, timeout);
    if (got.ended()) break;
    if (got.bytes > 0) ++reads;
  }
  co_return false;
}

net::Task<Trouble> Incoming::read_head(Connection& connection, const Timeouts& timeouts) {
  reader_.start(connection, timeouts.body);
  writer_.start(connection.stream, timeouts.send);
  status_ = 0;
  reusable_ = true;
  invited_ = false;
  return reader_.read_head(timeouts.head);
}

std::optional<Fault> Incoming::fault_for(Trouble trouble) {
  close_afterwards();
  if (trouble == Trouble::timed_out) return Fault{408, "The request did not arrive in time."};
  return reader_.parser().fault();
}

std::optional<Fault> Incoming::take_body_start(std::string& body) {
  const Reader::Piece start = reader_.take_body();
  body = start.bytes;
  connection().input.trim();
  return start.trouble == Trouble::none ? std::nullopt : fault_for(start.trouble);
}

net::Task<std::optional<Fault>> Incoming::collect_body(std::string& body, std::size_t most) {
  constexpr Fault too_large{413, "The body is larger than this endpoint takes."};
  if (head().content_length > most) co_return too_large;
  co_await invite_body();
  const Trouble trouble = co_await reader_.collect_body(body, most);
  if (trouble != Trouble::none) co_return fault_for(trouble).value_or(Fault{400, "The body is incomplete."});
  if (body.size() > most) co_return too_large;
  co_return std::nullopt;
}

net::Task<> Incoming::invite_body() {
  const Head proceed{.status = 100, .reason = "Continue"};
  if (head().expects_continue && !reader_.done()) co_await send_interim(proceed);
}

net::Task<> Incoming::send_interim(const Head& interim) {
  if (head().http_1_0 || (interim.status == 100 && std::exchange(invited_, true))) co_return;
  writer_.status_line(interim.status, interim.reason);
  for (const Field& field : interim.fields) writer_.field(field.name, field.value);
  writer_.end_head(Framing::none, std::nullopt);
  const auto error = co_await writer_.send({}, true);
  if (error) cut_off();
}

Writer& Incoming::begin_answer(int status, std::string_view reason) {
  status_ = status;
  writer_.status_line(status, reason);
  return writer_;
}

Writer& Incoming::begin_own_answer(int status) {
  begin_answer(status, reason_phrase(status)).date_field();
  return writer_;
}

void Incoming::end_head(std::optional<std::uint64_t> length) {
  const Head& request = head();
  Framing framing = Framing::length;
  if (status_ < 200 || status_ == 204) length.reset();
  if (status_ < 200 || status_ == 204 || status_ == 304 || request.method == "HEAD") {
    framing = Framing::none;
  } else if (!length) {
    framing = request.http_1_0 ? Framing::until_close : Framing::chunked;
  }

  const bool can_discard = request.framing == Framing::length &&
                           reader_.parser().remaining() <= worth_discarding &&
                           (invited_ || !request.expects_continue);
  reusable_ =
      reusable_ && request.keep_alive && framing != Framing::until_close && (reader_.done() || can_discard);
  if (status_ == 101) {
    reusable_ = false;
    writer_.field("Connection", "upgrade");
  } else if (!reusable_) {
    writer_.field("Connection", "close");
  } else if (request.http_1_0) {
    writer_.field("Connection", "keep-alive");
  }
  writer_.end_head(framing, length);
}

net::Task<std::error_code> Incoming::send_whole(std::string_view content_type, std::string_view body) {
  if (!body.empty()) writer_.field("Content-Type", content_type);
  end_head(body.size());
  if (writer_.framing() == Framing::none) body = {};
  writer_.text(body);
  writer_.progress.body_bytes = body.size();
  return writer_.send({}, true);
}

void Incoming::cut_off() {
  close_afterwards();
  // Any other framing shows the missing end by itself, and a reset could destroy bytes still on their way.
  if (writer_.framing() == Framing::until_close) connection().stream.reset_on_close();
}

net::Task<bool> Incoming::finish() {
  Connection& client = connection();
  // Lingering begins with a proper end, which must not come before the reset of cut_off().
  if (status_ == 0 || writer_.progress.failed || client.stream.is_aborted())
    return net::Task<bool>::ready(false);
  if (reusable_) return reader_.done() ? net::Task<bool>::ready(true) : discard_body();
  const bool all_read = reader_.done() && client.input.empty() && !client.stream.has_unread();
  return all_read ? net::Task<bool>::ready(false) : linger();
}

net::Task<bool> Incoming::discard_body() {
  while (!reader_.done()) {
    const Reader::Piece dropped = co_await reader_.read_body();
    if (dropped.trouble != Trouble::none) co_return false;
  }
  co_return true;
}

/// Closing with input unread sends a reset, which can destroy the answer before the client has read it.
net::Task<bool> Incoming::linger() {
  Connection& client = connection();
  client.stream.shutdown_send();
  for (const auto deadline = Clock::now() + linger_total; Clock::now() < deadline;) {
    client.input.consume(client.input.unread().size());
    const auto got = co_await Receive(client, linger_silence);
    if (got.ended()) break;
  }
  co_return false;
}

std::string problem_json(int status, std::string_view detail) {
  std::string json = fmt::format(R"({{"type":"about:blank","title":"{}","status":{},"detail":)",
                                 reason_phrase(status), status);
  append_json_string(json, detail);
  return json += "}\n";
}

}  // namespace penstock::http
