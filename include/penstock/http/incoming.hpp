#pragma once

#include "penstock/http/reader.hpp"
#include "penstock/http/writer.hpp"

namespace penstock::http {

/// Waits for the first byte of a request, past any empty lines. False if none comes.
net::Task<bool> await_request(Connection& connection, Micros timeout);

/// One request of a client and its answer. It keeps HTTP/1.1's rules of framing and of the connection, so
/// that its user deals only in heads and bodies.
class Incoming {
 public:
  struct Timeouts {
    Micros head;
    Micros body;
    Micros send;
  };

  net::Task<Trouble> read_head(Connection& connection, const Timeouts& timeouts);
  [[nodiscard]] const Head& head() const { return reader_.head(); }
  [[nodiscard]] std::size_t head_size() const { return reader_.parser().head_size(); }
  Reader& body() { return reader_; }
  /// The answer for a request that could not be read. None if the client has gone.
  std::optional<Fault> fault_for(Trouble trouble);
  /// Sets `body` to as much of it as came with the head.
  std::optional<Fault> take_body_start(std::string& body);
  /// Appends the rest of the body, unless that makes `body` longer than `most`.
  net::Task<std::optional<Fault>> collect_body(std::string& body, std::size_t most);

  /// Tells a client that waits for it to send its body.
  net::Task<> invite_body();
  /// Passes on a 1xx response, if this client can take it.
  net::Task<> send_interim(const Head& interim);

  /// Begins the answer. Add fields to the writer, then call end_head() or send_whole().
  Writer& begin_answer(int status, std::string_view reason);
  Writer& begin_own_answer(int status);
  /// `length` is none for a body whose length is not known yet.
  void end_head(std::optional<std::uint64_t> length);
  /// Keeps no view of its arguments.
  net::Task<std::error_code> send_whole(std::string_view content_type, std::string_view body);
  Writer& answer() { return writer_; }
  [[nodiscard]] int status() const { return status_; }

  /// This answer is the connection's last.
  void close_afterwards() { reusable_ = false; }
  /// Ends an answer that cannot be completed, in a way that the client cannot take for its end.
  void cut_off();
  [[nodiscard]] bool client_has_closed() { return connection().stream.peer_has_closed(); }
  Connection& connection() { return reader_.connection(); }

  /// After the answer: deals with what is unread. True if the connection can serve another request.
  net::Task<bool> finish();

 private:
  net::Task<bool> discard_body();
  net::Task<bool> linger();

  Reader reader_{Kind::request};
  Writer writer_;
  int status_ = 0;
  bool reusable_ = true;
  bool invited_ = false;
};

/// An RFC 9457 document with no type of its own.
std::string problem_json(int status, std::string_view detail);
inline constexpr std::string_view problem_type = "application/problem+json";

}  // namespace penstock::http
