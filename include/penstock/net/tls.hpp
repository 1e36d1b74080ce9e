#pragma once

#include <memory>
#include <string>
#include <vector>

#include "penstock/base/tls_options.hpp"

struct ssl_ctx_st;
struct ssl_st;

namespace penstock::net {

struct FreeTls {
  void operator()(ssl_st* session) const;
  void operator()(ssl_ctx_st* context) const;
};
using TlsSession = std::unique_ptr<ssl_st, FreeTls>;
using TlsContext = std::unique_ptr<ssl_ctx_st, FreeTls>;

/// The client side of TLS. Safe to share between threads.
class TlsClient {
 public:
  /// Throws std::runtime_error, naming the file that cannot be used.
  explicit TlsClient(const TlsOptions& options);

  [[nodiscard]] TlsSession session(const std::string& host) const;

 private:
  TlsContext context_;
  std::string server_name_;
};

/// The server side of TLS. Safe to share between threads; it must outlive the handshakes that it starts.
class TlsServer {
 public:
  /// Throws std::runtime_error, naming the file that cannot be used.
  explicit TlsServer(const std::vector<Certificate>& certificates);

  [[nodiscard]] TlsSession session() const;

 private:
  static int choose_certificate(ssl_st* session, int* alert, void* server);
  std::vector<TlsContext> contexts_;
};

}  // namespace penstock::net
