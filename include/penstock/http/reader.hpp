#pragma once

#include "penstock/http/parser.hpp"
#include "penstock/net/buffer.hpp"

namespace penstock::http {

/// A stream, and what has been read from it ahead of the message in hand.
struct Connection {
  net::Stream stream;
  net::Buffer input;
};

/// `co_await` waits for more input, holding no memory that it does not need, and gives the net::Transfer.
/// That may have `would_block()`, as when half a TLS record has come.
class Receive : public net::Wait {
 public:
  Receive(Connection& connection, Micros timeout)
      : Wait(connection.stream.readable(timeout)), connection_(connection) {
    connection.input.trim();
  }

  net::Transfer await_resume() const {
    if (!Wait::await_resume()) return {0, std::make_error_code(std::errc::timed_out)};
    return connection_.input.fill(connection_.stream);
  }

 private:
  Connection& connection_;
};

enum class Trouble : std::uint8_t { none, malformed, timed_out, closed };

/// Reads messages from a connection.
class Reader {
 public:
  explicit Reader(Kind kind) : parser_(kind) {}

  /// Begins a message. `silence` bounds each wait within its body.
  void start(Connection& connection, Micros silence, bool answers_head = false);
  /// After a timeout it can be called again.
  net::Task<Trouble> read_head(Micros timeout);

  struct Piece {
    std::string_view bytes;  ///< Valid until the connection is read again.
    Trouble trouble = Trouble::none;
  };
  /// The part of the body that has been read already, perhaps none.
  Piece take_body();
  /// Waits for some of the body, or for its end.
  net::Task<Piece> read_body();
  /// Appends to `body` until the message ends or `body` is longer than `most`.
  net::Task<Trouble> collect_body(std::string& body, std::size_t most);

  [[nodiscard]] const Head& head() const { return parser_.head(); }
  [[nodiscard]] bool done() const { return parser_.done(); }
  /// Whether any byte of the message has come.
  [[nodiscard]] bool begun() const { return begun_; }
  [[nodiscard]] Micros silence() const { return silence_; }
  Parser& parser() { return parser_; }
  [[nodiscard]] const Parser& parser() const { return parser_; }
  Connection& connection() { return *connection_; }

 private:
  std::optional<Trouble> take_head();
  net::Task<Trouble> await_head(Micros timeout);

  Parser parser_;
  Connection* connection_ = nullptr;
  Micros silence_{};
  bool begun_ = false;
};

}  // namespace penstock::http
