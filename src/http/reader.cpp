#include "penstock/http/reader.hpp"

namespace penstock::http {
namespace {

static_assert(net::Buffer::capacity > max_head_size,
              "the parser must refuse a line before it fills the buffer");

Trouble trouble_of(const net::Transfer& nothing_read) {
  return nothing_read.error == std::errc::timed_out ? Trouble::timed_out : Trouble::closed;
}

}  // namespace

net::Task<net::Transfer> receive(Connection& connection, Micros timeout) {
  for (;;) {
    connection.input.trim();
    const bool in_time = co_await connection.stream.readable(timeout);
    if (!in_time) co_return net::Transfer{0, std::make_error_code(std::errc::timed_out)};
    if (const auto got = connection.input.fill(connection.stream); !got.would_block()) co_return got;
  }
}

void Reader::start(Connection& connection, Micros silence, bool answers_head) {
  parser_.start(answers_head);
  connection_ = &connection;
  silence_ = silence;
  begun_ = false;
}

net::Task<Trouble> Reader::read_head(Micros timeout) {
  net::Buffer& input = connection_->input;
  std::optional<Clock::time_point> deadline;
  for (;;) {
    if (!input.empty()) {
      begun_ = true;
      input.consume(parser_.parse_head(input.unread()));
      if (parser_.fault()) co_return Trouble::malformed;
      if (parser_.has_head()) co_return Trouble::none;
      if (!deadline) deadline = Clock::now() + timeout;
      timeout = time_until(*deadline);
      if (timeout <= Micros::zero()) co_return Trouble::timed_out;
    }
    const auto got = co_await receive(*connection_, timeout);
    if (got.bytes == 0) co_return trouble_of(got);
  }
}

Reader::Piece Reader::take_body() {
  const auto [consumed, body] = parser_.parse_body(connection_->input.unread());
  connection_->input.consume(consumed);
  return {body, parser_.fault() ? Trouble::malformed : Trouble::none};
}

net::Task<Reader::Piece> Reader::read_body() {
  for (;;) {
    const Piece piece = take_body();
    if (!piece.bytes.empty() || piece.trouble != Trouble::none || done()) co_return piece;
    const auto got = co_await receive(*connection_, silence_);
    if (got.bytes > 0) continue;
    if (!got.error) parser_.end_of_input();
    if (!done()) co_return Piece{{}, trouble_of(got)};
  }
}

net::Task<Trouble> Reader::collect_body(std::string& body, std::size_t most) {
  while (!done() && body.size() <= most) {
    const Piece piece = co_await read_body();
    if (piece.trouble != Trouble::none) co_return piece.trouble;
    body += piece.bytes;
  }
  co_return Trouble::none;
}

}  // namespace penstock::http
