#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "penstock/base/field.hpp"

struct z_stream_s;

namespace penstock::proxy {

/// A cost as a response writes it, rounded up. None unless it is a number from zero up.
std::optional<std::int64_t> parse_figure(std::string_view text);

/// Finds the number at a path in JSON documents that pass by in pieces, in constant memory.
/// It does not validate: a client can make a model emit what a strict parser stops at, such as a lone
/// surrogate or deep nesting, and that must not hide the figure.
class JsonScanner {
 public:
  explicit JsonScanner(std::span<const std::string> path) : path_(path) {}

  void feed(std::string_view bytes);
  /// Forgets an unfinished document.
  void restart();
  /// From the last document that had it.
  [[nodiscard]] std::optional<std::int64_t> figure() const { return figure_; }

 private:
  struct Level {
    std::optional<std::size_t> index;  ///< In an array.
    bool at_key = false;
    bool matches = false;
  };

  void take(char c);
  void on_structure(char c);
  void end_token();
  void enter_member();
  /// Whether the innermost container lies on the path.
  [[nodiscard]] bool on_path() const { return off_path_depth_ == 0 && !levels_.empty(); }

  std::span<const std::string> path_;
  std::vector<Level> levels_;
  std::size_t off_path_depth_ = 0;
  std::string token_;
  bool in_string_ = false;
  bool escaped_ = false;
  std::optional<std::int64_t> figure_;
};

/// Reads a figure from a response body: JSON, lines of JSON or an event stream, plain or gzipped.
class Meter {
 public:
  Meter(std::span<const std::string> path, Fields response);
  ~Meter();

  void feed(std::string_view bytes);
  [[nodiscard]] std::optional<std::int64_t> figure() const { return scanner_.figure(); }

 private:
  void feed_plain(std::string_view bytes);

  JsonScanner scanner_;
  std::unique_ptr<z_stream_s> inflater_;
  bool event_stream_;
  std::string line_start_;  ///< As much of the current line as tells whether it is data.
  bool after_carriage_return_ = false;
};

}  // namespace penstock::proxy
