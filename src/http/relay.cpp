#include "penstock/http/relay.hpp"

#include "penstock/net/splice.hpp"

namespace penstock::http {
namespace {

/// Below this, the two calls of a splice cost more than the copies that they save.
constexpr std::uint64_t worth_splicing = std::uint64_t{32} * 1024;

net::Task<> pump(Connection& from, Connection& to, Micros silence, Clock::time_point& deadline) {
  for (;;) {
    const auto bytes = from.input.unread();
    const auto error = co_await to.stream.write(std::string_view(bytes.data(), bytes.size()), silence);
    from.input.consume(bytes.size());
    if (error) break;

    const auto got = co_await Receive(from, time_until(deadline));
    if (!got.ended()) {
      deadline = Clock::now() + silence;
    } else if (!got.error) {
      to.stream.shutdown_send();
      co_return;
    } else if (got.error != std::errc::timed_out || Clock::now() >= deadline) {
      break;
    }
  }
  from.stream.abort();
  to.stream.abort();
}

}  // namespace

net::Task<Relayed> relay_body(Reader& from, Writer& to, BodyWatcher watcher) {
  Connection& source = from.connection();
  const bool may_splice =
      !watcher && to.framing() == Framing::length && !source.stream.is_tls() && !to.stream().is_tls();
  Relayed relayed;
  while (!from.done() && relayed.whole()) {
    if (may_splice && source.input.empty() && from.parser().remaining() >= worth_splicing) {
      source.input.trim();
      if (!co_await source.stream.readable(from.silence())) co_return Relayed{Trouble::timed_out};
      to.progress.writing = true;
      const auto skip = [&from](std::size_t taken) { from.parser().skip(taken); };
      const auto spliced =
          co_await net::splice(source.stream, to.stream(), from.parser().remaining(), to.timeout(), skip);
      to.progress.wrote(spliced.bytes, spliced.write_error);
      relayed.writing = spliced.write_error;
      if (spliced.bytes > 0) continue;
    }
    const Reader::Piece piece = co_await from.read_body();
    relayed.reading = piece.trouble;
    if (piece.trouble != Trouble::none) break;
    if (watcher) watcher(piece.bytes, from.done());
    relayed.writing = co_await to.send(piece.bytes, from.done());
  }
  co_return relayed;
}

net::Task<> tunnel(Connection& one, Connection& other, Micros silence) {
  auto deadline = Clock::now() + silence;
  auto there = pump(one, other, silence, deadline);
  auto back = pump(other, one, silence, deadline);
  co_await there;
  co_await back;
}

}  // namespace penstock::http
