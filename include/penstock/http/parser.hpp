#pragma once

#include <memory>
#include <span>

#include "penstock/http/head.hpp"

namespace penstock::http {

enum class Kind : std::uint8_t { request, response };

/// Turns bytes into heads and bodies, a message at a time, and takes only messages whose end is certain.
/// What it does not consume must be offered again, with more behind it.
class Parser {
 public:
  explicit Parser(Kind kind);
  ~Parser();

  /// Begins a message. A response to HEAD has no body, whatever it says.
  void start(bool answers_head = false);

  /// Returns the count consumed. The head keeps no view of `bytes`.
  std::size_t parse_head(std::span<char> bytes);

  struct Decoded {
    std::size_t consumed = 0;
    std::string_view body;  ///< Within the consumed bytes, where chunks are joined in place.
  };
  Decoded parse_body(std::span<char> bytes);
  /// Accounts for bytes of a body of known length that went past the parser.
  void skip(std::uint64_t count);
  /// The peer has closed, which ends a body that runs until then.
  void end_of_input();

  [[nodiscard]] const Head& head() const { return head_; }
  [[nodiscard]] std::size_t head_size() const { return head_size_; }
  [[nodiscard]] bool has_head() const { return has_head_; }
  [[nodiscard]] bool done() const { return done_; }
  [[nodiscard]] const std::optional<Fault>& fault() const { return fault_; }
  /// Of a body of known length.
  [[nodiscard]] std::uint64_t remaining() const { return remaining_; }

 private:
  class Grammar;
  template <bool is_request>
  class BeastGrammar;

  std::size_t parse_odd_version(std::span<char> bytes);
  void finish_head();

  Kind kind_;
  std::unique_ptr<Grammar> grammar_;
  Head head_;
  std::size_t head_size_ = 0;
  std::uint64_t remaining_ = 0;
  bool answers_head_ = false;
  bool has_head_ = false;
  bool done_ = false;
  std::optional<Fault> fault_;
};

}  // namespace penstock::http
