#include "penstock/net/tls.hpp"

#include <fmt/format.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "system.hpp"

namespace penstock::net {
namespace {

constexpr std::string_view offered_protocols = "\x08http/1.1\x08http/1.0";

void require(int returned, std::string_view what, const std::string& path) {
  if (returned != 1)
    throw std::runtime_error(fmt::format("cannot use {} {}: {}", what, path, take_tls_error()));
}

TlsContext make_context(const SSL_METHOD* method) {
  TlsContext context(SSL_CTX_new(method));
  if (!context) throw std::runtime_error("cannot set up TLS: " + take_tls_error());
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  // Many peers close without a close_notify. HTTP's and Redis's own framing shows what was cut short.
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_mode(context.get(), SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                      SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_read_ahead(context.get(), 1);
  // An encrypted key must fail, not ask the terminal for its password.
  SSL_CTX_set_default_passwd_cb(context.get(), [](char*, int, int, void*) { return 0; });
  return context;
}

void use_certificate(SSL_CTX* context, const Certificate& certificate) {
  require(SSL_CTX_use_certificate_chain_file(context, certificate.cert.c_str()), "the certificate",
          certificate.cert);
  require(SSL_CTX_use_PrivateKey_file(context, certificate.key.c_str(), SSL_FILETYPE_PEM), "the key",
          certificate.key);
  require(SSL_CTX_check_private_key(context), "the key", certificate.key);
}

TlsSession make_session(const TlsContext& context) {
  TlsSession session(SSL_new(context.get()));
  if (!session) throw std::bad_alloc();
  return session;
}

int choose_protocol(SSL* /*session*/, const unsigned char** chosen, unsigned char* chosen_size,
                    const unsigned char* wanted, unsigned wanted_size, void* /*unused*/) {
  const int found = SSL_select_next_proto(const_cast<unsigned char**>(chosen), chosen_size,
                                          reinterpret_cast<const unsigned char*>(offered_protocols.data()),
                                          offered_protocols.size(), wanted, wanted_size);
  return found == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

}  // namespace

std::string take_tls_error() {
  const unsigned long code = ERR_peek_error();
  ERR_clear_error();
  if (code == 0) return "the peer closed the connection";
  if (ERR_SYSTEM_ERROR(code)) return std::generic_category().message(ERR_GET_REASON(code));
  const char* const reason = ERR_reason_error_string(code);
  return reason != nullptr ? reason : fmt::format("error {:x}", code);
}

void FreeTls::operator()(ssl_st* session) const { SSL_free(session); }
void FreeTls::operator()(ssl_ctx_st* context) const { SSL_CTX_free(context); }

TlsClient::TlsClient(const TlsOptions& options)
    : context_(make_context(TLS_client_method())), server_name_(options.server_name) {
  if (options.verify) {
    SSL_CTX_set_verify(context_.get(), SSL_VERIFY_PEER, nullptr);
    if (options.ca.empty()) {
      require(SSL_CTX_set_default_verify_paths(context_.get()), "the CA file", "of the system");
    } else {
      require(SSL_CTX_load_verify_file(context_.get(), options.ca.c_str()), "the CA file", options.ca);
    }
  }
  if (!options.client.cert.empty()) use_certificate(context_.get(), options.client);
}

TlsSession TlsClient::session(const std::string& host) const {
  TlsSession session = make_session(context_);
  const std::string& name = server_name_.empty() ? host : server_name_;
  if (!Address::parse(name)) SSL_set_tlsext_host_name(session.get(), name.c_str());
  SSL_set_hostflags(session.get(), X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  if (SSL_set1_host(session.get(), name.c_str()) != 1)
    throw std::runtime_error("cannot verify the name " + name);
  SSL_set_connect_state(session.get());
  return session;
}

TlsServer::TlsServer(const std::vector<Certificate>& certificates) {
  for (const Certificate& certificate : certificates) {
    SSL_CTX* const context = contexts_.emplace_back(make_context(TLS_server_method())).get();
    use_certificate(context, certificate);
    SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20");
    // Tickets resume sessions without a cache that threads would share.
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 1);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, nullptr);
  }
  if (contexts_.size() > 1) {
    SSL_CTX_set_tlsext_servername_callback(contexts_.front().get(), choose_certificate);
    SSL_CTX_set_tlsext_servername_arg(contexts_.front().get(), this);
  }
}

int TlsServer::choose_certificate(ssl_st* session, int* /*alert*/, void* server) {
  const char* const name = SSL_get_servername(session, TLSEXT_NAMETYPE_host_name);
  if (name == nullptr) return SSL_TLSEXT_ERR_OK;
  // An exact name beats a wildcard, wherever it is listed.
  for (const unsigned flags : {X509_CHECK_FLAG_NO_WILDCARDS, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS}) {
    for (const TlsContext& context : static_cast<TlsServer*>(server)->contexts_) {
      if (X509_check_host(SSL_CTX_get0_certificate(context.get()), name, 0, flags, nullptr) == 1) {
        SSL_set_SSL_CTX(session, context.get());
        return SSL_TLSEXT_ERR_OK;
      }
    }
  }
  return SSL_TLSEXT_ERR_OK;
}

TlsSession TlsServer::session() const {
  TlsSession session = make_session(contexts_.front());
  SSL_set_accept_state(session.get());
  return session;
}

}  // namespace penstock::net
