#include "penstock/redis/connection.hpp"

#include <fmt/format.h>

#include "penstock/base/text.hpp"

namespace penstock::redis {
namespace {

constexpr std::size_t buffer_size = 16384;

/// The text of the reply is left out, as a server that does not know AUTH repeats its arguments.
Failure refused_login(std::string_view error) {
  const bool none_set = error.contains("without any password configured");
  if (none_set) return {"wrong credentials: the store's URL has a password, and the server wants none", true};
  if (error.starts_with("ERR max number of clients")) return {"ERR max number of clients reached"};
  const std::string_view word = take_until(error, ' ');
  if (classify(word) != Trouble::other) return Failure::from_error(word);
  return {fmt::format("the server does not accept the credentials ({})", printable(word.substr(0, 20))),
          true};
}

}  // namespace

Failure Failure::from_error(std::string_view error) {
  return {explain(error), classify(error) == Trouble::credentials};
}

net::Task<Failure> Connection::open(net::Loop& loop, config::RedisServer server, const net::TlsClient* tls,
                                    Micros timeout) {
  close();
  const auto deadline = Clock::now() + timeout;
  auto dialled = co_await net::dial(loop, server.address, server.tls ? tls : nullptr, timeout);
  if (!dialled) co_return fail(dialled.error().cause);
  stream_ = std::move(*dialled);
  tls_unproven_ = server.tls;
  decoder_ = {};
  buffer_.resize(buffer_size);

  Failure failure = co_await log_in(server, time_until(deadline));
  if (failure) close();
  co_return failure;
}

net::Task<Failure> Connection::log_in(const config::RedisServer& server, Micros timeout) {
  std::string commands;
  const bool authenticates = !server.user.empty() || !server.password.empty();
  if (authenticates) {
    std::vector<std::string_view> words{"AUTH", server.password};
    if (!server.user.empty()) words.insert(words.begin() + 1, server.user);
    append_command(commands, words);
  }
  const bool selects = server.database != 0;
  const std::string database = std::to_string(server.database);
  if (selects) append_command(commands, std::vector<std::string_view>{"SELECT", database});

  const Failure failure = co_await exchange(commands, std::size_t{authenticates} + selects, timeout);
  for (const Reply& reply : replies_) {
    if (reply.type != Reply::Type::error) continue;
    const bool to_auth = authenticates && &reply == replies_.data();
    co_return to_auth ? refused_login(reply.text) : Failure::from_error(reply.text);
  }
  co_return failure;
}

void Connection::close_if_dropped() {
  if (stream_ && !stream_.is_quiet()) close();
}

net::Task<Failure> Connection::exchange(std::string_view commands, std::size_t count, Micros timeout) {
  replies_.clear();
  const auto deadline = Clock::now() + timeout;
  const std::error_code unsent = co_await stream_.write(commands, timeout);
  if (unsent) co_return lose("cannot send: " + unsent.message());

  while (replies_.size() < count) {
    net::Transfer got = co_await stream_.read(buffer_, time_until(deadline));
    if (got.error == std::errc::timed_out) {
      // If it was this process that stalled, the answer is there.
      got = stream_.read_now(buffer_);
      if (got.would_block()) co_return fail("timed out waiting for an answer");
    }
    if (got.error) co_return lose("the connection broke: " + got.error.message());
    if (got.bytes == 0) co_return lose("the server closed the connection");
    tls_unproven_ = false;
    if (!decoder_.feed({buffer_.data(), got.bytes}, replies_)) {
      co_return fail("the answer is not in Redis's protocol");
    }
  }
  if (replies_.size() > count) co_return fail("the server answered more than it was asked");
  co_return Failure{};
}

net::Task<Failure> Connection::call(std::vector<std::string_view> words, Micros timeout) {
  std::string command;
  append_command(command, words);
  co_return co_await exchange(command, 1, timeout);
}

Failure Connection::fail(std::string cause) {
  close();
  return {std::move(cause)};
}

/// In TLS 1.3, a server turns a client down only after the handshake has seemed to succeed.
Failure Connection::lose(std::string cause) {
  if (tls_unproven_) cause += "; it may want a client certificate, or another one, in store.tls";
  return fail(std::move(cause));
}

}  // namespace penstock::redis
