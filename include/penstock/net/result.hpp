#pragma once

#include <expected>
#include <string>
#include <utility>

namespace penstock::net {

struct Failure {
  std::string cause;
  bool timed_out = false;
};

template <class T = void>
using Result = std::expected<T, Failure>;

inline std::unexpected<Failure> fail(std::string cause, bool timed_out = false) {
  return std::unexpected(Failure{std::move(cause), timed_out});
}

}  // namespace penstock::net
