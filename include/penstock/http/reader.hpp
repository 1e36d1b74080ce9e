#pragma once

#include "penstock/http/parser.hpp"
#include "penstock/net/buffer.hpp"

namespace penstock::http {

/// A stream, and what has been read from it ahead of the message in hand.
struct Connection {
  net::Stream stream;
  net::Buffer input;
};

/// Waits for more input, holding no memory that it does not need.
net::Task<net::Transfer> receive(Connection& connection, Micros timeout);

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
  Parser parser_;
  Connection* connection_ = nullptr;
  Micros silence_{};
  bool begun_ = false;
};

}  // namespace penstock::http
