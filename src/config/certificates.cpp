#include <openssl/err.h>
#include <openssl/pem.h>

#include "penstock/net/tls.hpp"
#include "sections.hpp"

namespace penstock::config {
namespace {

constexpr std::string_view encoding_advice = "in UTF-8 with LF or CRLF line ends";

/// The first object of its kind in a PEM file, or null. An encrypted key is not asked a password for.
template <class Object>
std::shared_ptr<Object> read_pem(const std::string& path,
                                 Object* (*read)(BIO*, Object**, pem_password_cb*, void*),
                                 void (*release)(Object*)) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> file(BIO_new_file(path.c_str(), "r"), BIO_free);
  Object* const object =
      file ? read(file.get(), nullptr, [](char*, int, int, void*) { return -1; }, nullptr) : nullptr;
  ERR_clear_error();
  return {object, release};
}

std::shared_ptr<X509> first_certificate(const Item& item, const std::string& path) {
  auto certificate = read_pem(path, PEM_read_bio_X509_AUX, X509_free);
  if (!certificate)
    item.fault("{} holds no certificate; give a PEM file with -----BEGIN CERTIFICATE-----, {}", path,
               encoding_advice);
  return certificate;
}

/// Loads the files as `run` does, which also finds a chain that is cut short and a key that is too weak.
void try_out(const Item& item, const TlsOptions& options) {
  try {
    const net::TlsClient client(options);
  } catch (const std::runtime_error& error) {
    item.fault("{}; give whole PEM blocks, and for RSA a key of 2048 bits or more", error.what());
  }
}

}  // namespace

std::optional<std::string> read_authority(const Item& item, Draft& draft) {
  auto path = draft.file(item);
  if (!path || !first_certificate(item, *path)) return std::nullopt;
  try_out(item, {.ca = *path});
  return path;
}

Certificate read_certificate(const Item& item, Draft& draft) {
  const auto cert_path = draft.file(item.require("cert", "cert.pem"));
  const auto key_path = draft.file(item.require("key", "key.pem"));
  if (!cert_path || !key_path) return {};
  const auto certificate = first_certificate(item["cert"], *cert_path);
  const auto key = read_pem(*key_path, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (!key) {
    item["key"].fault("{} holds no private key; give a PEM file with one that has no passphrase, {}",
                      *key_path, encoding_advice);
  } else if (certificate && X509_check_private_key(certificate.get(), key.get()) != 1) {
    ERR_clear_error();
    item["key"].fault("{} is not the key of {}; give the key that it was issued for", *key_path, *cert_path);
  } else if (certificate) {
    try_out(item["cert"], {.verify = false, .client = {*cert_path, *key_path}});
  }
  return {*cert_path, *key_path};
}

}  // namespace penstock::config
