#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "penstock/base/field.hpp"

namespace penstock::http {

inline constexpr std::size_t max_target_size = std::size_t{16} * 1024;
inline constexpr std::size_t max_head_size = std::size_t{64} * 1024;
inline constexpr std::size_t max_fields = 256;

enum class Framing : std::uint8_t { none, length, chunked, until_close };

/// Why a message cannot be taken. `status` is the answer, if the message was a request.
struct Fault {
  int status = 400;
  std::string_view detail;
};

/// The start of a request or a response, with what concerns only its connection taken out of `fields`.
struct Head {
  std::string_view method;
  std::string_view target;  ///< Path and query, or `*`.
  std::string_view host;
  int status = 0;
  std::string_view reason;
  std::vector<Field> fields;

  bool http_1_0 = false;
  bool keep_alive = false;
  bool expects_continue = false;
  std::string_view upgrade;  ///< The protocols offered or chosen.
  Framing framing = Framing::none;
  std::optional<std::uint64_t> content_length;  ///< Also where it describes a body that is not sent.
};

/// Checks a path and query.
std::optional<Fault> check_target(std::string_view target);

std::string_view reason_phrase(int status);

}  // namespace penstock::http
