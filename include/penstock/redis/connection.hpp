#pragma once

#include <string>
#include <vector>

#include "penstock/config/settings.hpp"
#include "penstock/net/stream.hpp"
#include "penstock/redis/protocol.hpp"

namespace penstock::redis {

/// Why a server cannot be used. It holds no password.
struct Failure {
  std::string cause;         ///< Empty: no failure.
  bool credentials = false;  ///< The server refuses who we are, so this is no passing outage.

  static Failure from_error(std::string_view error);
  explicit operator bool() const { return !cause.empty(); }
};

/// One connection, used by one coroutine at a time. Any failure closes it, as replies match commands by
/// their order alone.
class Connection {
 public:
  /// Resolves the name afresh, connects, logs in and selects the database, all within `timeout`.
  /// `tls` is used if the server asks for it.
  net::Task<Failure> open(net::Loop& loop, config::RedisServer server, const net::TlsClient* tls,
                          Micros timeout);
  void close() { stream_ = {}; }
  [[nodiscard]] bool is_open() const { return static_cast<bool>(stream_); }
  /// Closes it if the server has, so that no command is lost to a connection that was already dead.
  void close_if_dropped();

  /// Sends commands and waits for `count` replies. After a failure, replies() holds those that came.
  net::Task<Failure> exchange(std::string_view commands, std::size_t count, Micros timeout);
  /// Sends one command. An error reply is no failure.
  net::Task<Failure> call(std::vector<std::string_view> words, Micros timeout);
  std::vector<Reply>& replies() { return replies_; }

 private:
  net::Task<Failure> log_in(const config::RedisServer& server, Micros timeout);
  Failure fail(std::string cause);
  Failure lose(std::string cause);

  net::Stream stream_;
  bool tls_unproven_ = false;  ///< Nothing has come since the handshake.
  Decoder decoder_;
  std::vector<Reply> replies_;
  std::vector<char> buffer_;
};

}  // namespace penstock::redis
