#include "net/certificate.h"

#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

#include <memory>

#include "base/error.h"

namespace bivy::net {
namespace {

void require_success(bool done) {
  if (!done) throw Error("OpenSSL could not make a certificate on this host.");
}

template <typename Write>
std::string written_by(const Write& write) {
  const std::unique_ptr<BIO, int (*)(BIO*)> memory(BIO_new(BIO_s_mem()), BIO_free);
  require_success(memory && write(memory.get()) == 1);
  std::string text(BIO_ctrl_pending(memory.get()), '\0');
  BIO_read(memory.get(), text.data(), static_cast<int>(text.size()));
  return text;
}

}  // namespace

Certificate make_certificate() {
  const std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)> key(EVP_EC_gen("P-256"), EVP_PKEY_free);
  const std::unique_ptr<X509, void (*)(X509*)> owner(X509_new(), X509_free);
  X509* const certificate = owner.get();
  require_success(key && certificate != nullptr);
  X509_NAME* const name = X509_get_subject_name(certificate);
  require_success(X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, reinterpret_cast<const unsigned char*>("bivy"),
                                             -1, -1, 0) == 1 &&
                  X509_set_issuer_name(certificate, name) == 1 &&
                  ASN1_TIME_set_string(X509_getm_notBefore(certificate), "20000101000000Z") == 1 &&
                  ASN1_TIME_set_string(X509_getm_notAfter(certificate), "99991231235959Z") == 1 &&
                  X509_set_pubkey(certificate, key.get()) == 1 && X509_sign(certificate, key.get(), EVP_sha256()) > 0);
  return {written_by([&](BIO* out) {
            return PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
          }),
          written_by([&](BIO* out) { return PEM_write_bio_X509(out, certificate); })};
}

}  // namespace bivy::net
