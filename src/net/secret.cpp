#include "net/secret.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include <array>

#include "base/environment.h"
#include "base/error.h"

namespace bivy::net {
namespace {

using Digest = std::array<unsigned char, kTokenLength / 2>;

std::string in_hexadecimal(const Digest& digest) { return fmt::format("{:02x}", fmt::join(digest, "")); }

}  // namespace

std::string random_token() {
  Digest bytes{};
  if (RAND_bytes(bytes.data(), bytes.size()) != 1) throw Error("OpenSSL could not make random numbers on this host.");
  return in_hexadecimal(bytes);
}

std::string secret_from_environment() { return environment("BIVY_TOKEN"); }

std::string prove(std::string_view secret, std::initializer_list<std::string_view> claims) {
  std::string text;
  // The lengths keep ("ab", "c") apart from ("a", "bc").
  for (const std::string_view claim : claims) text += fmt::format("{}:{}", claim.size(), claim);
  Digest digest{};
  if (HMAC(EVP_sha256(), secret.data(), static_cast<int>(secret.size()),
           reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data(), nullptr) == nullptr) {
    throw Error("OpenSSL could not compute HMAC-SHA256 on this host.");
  }
  return in_hexadecimal(digest);
}

bool same_proof(std::string_view a, std::string_view b) {
  return a.size() == b.size() && CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace bivy::net
