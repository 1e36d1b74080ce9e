#pragma once

#include <string>

namespace penstock {

/// Paths of PEM files.
struct Certificate {
  std::string cert;
  std::string key;

  bool operator==(const Certificate&) const = default;
};

/// How to speak TLS to a server.
struct TlsOptions {
  bool verify = true;
  std::string ca;           ///< A PEM file to trust in place of the system's roots.
  std::string server_name;  ///< Sent and verified in place of the host's name.
  Certificate client;       ///< Empty paths: none.

  bool operator==(const TlsOptions&) const = default;
};

}  // namespace penstock
