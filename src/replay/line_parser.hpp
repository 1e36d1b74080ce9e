#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "penstock/replay/log.hpp"

namespace penstock::replay {

/// Why a line holds no request, as static text. None if it holds one.
using Flaw = std::optional<std::string_view>;

/// The common and combined formats of nginx and Apache, with or without a virtual host in front.
class CommonLogParser {
 public:
  Flaw parse(std::string_view line, Entry& entry);

 private:
  void read_logged_headers(std::string_view rest, Entry& entry);

  std::string stamp_;  ///< The last one read, which the next line mostly repeats.
  std::optional<Time> stamp_time_;
  std::array<Field, 3> fields_;
  std::array<std::string, 4> unescaped_;
};

/// A JSON object a line: Penstock's own log, or just `time`, `ip`, `method` and `path`.
class JsonLogParser {
 public:
  JsonLogParser();
  ~JsonLogParser();

  Flaw parse(std::string_view line, Entry& entry);

 private:
  struct Scratch;
  std::unique_ptr<Scratch> scratch_;
};

/// An address, with or without brackets, zone and port.
std::optional<Address> parse_peer(std::string_view text);

/// Sets the method and the target, and the host if the target names one.
Flaw set_request(std::string_view method, std::string_view target, Entry& entry);

/// None for the codes that servers log when there was no response: 0, and nginx's 444 and 499.
std::optional<int> response_status(std::int64_t logged);

}  // namespace penstock::replay
