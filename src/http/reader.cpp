#include "penstock/http/reader.hpp"

namespace penstock::http {
namespace {

static_assert(net::Buffer::capacity > max_head_size,
              "the parser must refuse a line before it fills the buffer");

Trouble trouble_of(const net::Transfer& nothing_read) {
  return nothing_read.error == std::errc::timed_out ? Trouble::timed_out : Trouble::closed;
}

}  // namespace

void Reader::start(Connection& connection, Micros silence, bool answers_head) {
  parser_.start(answers_head);
  connection_ = &connection;
  silence_ = silence;
  begun_ = false;
}

net::Task<Trouble> Reader::read_head(Micros timeout) {
  const auto trouble = take_head();
  return trouble ? net::Task<Trouble>::ready(*trouble) : await_head(timeout);
}

/// None while the head is incomplete.
std::optional<Trouble> Reader::take_head() {
  net::Buffer& input = connection_->input;
  if (input.empty()) return std::nullopt;
  begun_ = true;
  input.consume(parser_.parse_head(input.unread()));
  if (parser_.fault()) return Trouble::malformed;
  return parser_.has_head() ? std::optional(Trouble::none) : std::nullopt;
}

net::Task<Trouble> Reader::await_head(Micros timeout) {
  for (const auto deadline = Clock::now() + timeout; timeout > Micros::zero();
       timeout = time_until(deadline)) {
    const auto got = co_await Receive(*connection_, timeout);
    if (got.ended()) co_return trouble_of(got);
    if (const auto trouble = take_head()) co_return *trouble;
  }
  co_return Trouble::timed_out;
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
    const auto got = co_await Receive(*connection_, silence_);
    if (!got.ended()) continue;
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
