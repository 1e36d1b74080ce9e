#pragma once

#include <sys/types.h>

#include <cerrno>
#include <string>

#include "penstock/net/stream.hpp"

// Errors of the kernel and of OpenSSL as values.
namespace penstock::net {

inline Transfer failed(int error) { return {0, {error, std::generic_category()}}; }

/// Of a call that returns a count, or -1 with errno.
inline Transfer outcome(ssize_t returned) {
  return returned < 0 ? failed(errno) : Transfer{static_cast<std::size_t>(returned)};
}

/// Empties OpenSSL's queue of errors, and gives the first.
std::string take_tls_error();

}  // namespace penstock::net
