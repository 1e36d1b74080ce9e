#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "penstock/base/address.hpp"

struct redisReader;

namespace penstock::redis {

struct Reply {
  enum class Type : std::uint8_t { nil, text, integer, array, error };

  Type type = Type::nil;
  std::string text;
  std::int64_t integer = 0;
  std::vector<Reply> elements;
};

void append_command(std::string& out, std::span<const std::string_view> words);

/// Turns the bytes of one connection into replies.
class Decoder {
 public:
  /// The longest reply that it takes.
  static constexpr std::size_t max_reply = std::size_t{16} << 20;
  static constexpr std::size_t max_elements = 100'000;

  Decoder();

  /// Appends the replies that `bytes` complete. False if they are not Redis's, which is final.
  bool feed(std::string_view bytes, std::vector<Reply>& replies);

 private:
  struct Free {
    void operator()(redisReader* reader) const;
  };
  std::unique_ptr<redisReader, Free> reader_;
  std::size_t unfinished_ = 0;
};

/// What an error reply asks of its client.
enum class Trouble : std::uint8_t {
  moved,
  ask,
  try_again,
  no_script,
  cross_slot,
  not_serving,  ///< Nothing ran, and the server may recover: full, loading, busy or a replica.
  credentials,  ///< Nothing ran, and waiting will not help.
  other,        ///< A script may have run in part.
};

Trouble classify(std::string_view error);
/// The error for a log line, with what to do about it where that is known.
std::string explain(std::string_view error);

inline constexpr std::size_t slot_count = 16384;

/// The Cluster slot of a key.
std::uint16_t slot_of(std::string_view key);

struct Redirection {
  std::uint16_t slot = 0;
  HostPort target;
};

/// Reads a MOVED or ASK error from `sender`.
std::optional<Redirection> parse_redirection(std::string_view error, const HostPort& sender);

}  // namespace penstock::redis
