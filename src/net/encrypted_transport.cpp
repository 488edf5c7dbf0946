#include "net/encrypted_transport.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <vector>

namespace bivy::net {
namespace {

constexpr size_t kTagBytes = 16;
/// Longer messages go in parts, so that the sealed copies stay small.
constexpr size_t kPartBytes = size_t{1} << 20U;

const unsigned char* raw(const void* bytes) { return static_cast<const unsigned char*>(bytes); }
unsigned char* raw(void* bytes) { return static_cast<unsigned char*>(bytes); }

/// One direction of one link.
class Cipher {
 public:
  Cipher(const std::string& link_key, int sender, bool seals) : context_(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free) {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> key{};
    const std::string seed = link_key + std::to_string(sender);
    SHA256(raw(seed.data()), seed.size(), key.data());
    BIVY_CHECK(EVP_CipherInit_ex(context_.get(), EVP_aes_256_gcm(), nullptr, key.data(), nullptr, seals ? 1 : 0) == 1);
  }

  void seal(uint64_t label, std::span<const std::byte> plain, std::span<std::byte> sealed) {
    BIVY_CHECK(apply(label, plain, sealed) && finish() && tag(EVP_CTRL_AEAD_GET_TAG, sealed));
  }

  bool open(uint64_t label, std::span<std::byte> sealed, std::span<std::byte> plain) {
    return apply(label, sealed.first(plain.size()), plain) && tag(EVP_CTRL_AEAD_SET_TAG, sealed) && finish();
  }

 private:
  bool apply(uint64_t label, std::span<const std::byte> from, std::span<std::byte> to) {
    const std::array<uint64_t, 2> nonce = {messages_++, 0};
    int length = 0;
    return EVP_CipherInit_ex(context_.get(), nullptr, nullptr, nullptr, raw(nonce.data()), -1) == 1 &&
           EVP_CipherUpdate(context_.get(), nullptr, &length, raw(&label), sizeof(label)) == 1 &&
           (from.empty() || EVP_CipherUpdate(context_.get(), raw(to.data()), &length, raw(from.data()),
                                             static_cast<int>(from.size())) == 1);
  }

  bool finish() {
    std::array<unsigned char, kTagBytes> nothing{};
    int length = 0;
    return EVP_CipherFinal_ex(context_.get(), nothing.data(), &length) == 1;
  }

  bool tag(int action, std::span<std::byte> sealed) {
    return EVP_CIPHER_CTX_ctrl(context_.get(), action, kTagBytes, sealed.last(kTagBytes).data()) == 1;
  }

  std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> context_;
  uint64_t messages_ = 0;
};

class EncryptedTransport final : public Transport {
 public:
  EncryptedTransport(std::unique_ptr<Transport> inner, const Mesh& mesh) : inner_(std::move(inner)) {
    for (const Link& link : mesh.links) {
      peers_.push_back(
          {link.peer, Cipher(link.key, mesh.rank, true), Cipher(link.key, static_cast<int>(peers_.size()), false)});
    }
  }

  std::string_view name() const override { return inner_->name() == "tcp" ? "encrypted tcp" : "encrypted rdma"; }

  void exchange(uint64_t label, Outgoing out, Incoming in) override {
    while (out.to != kNobody || in.from != kNobody) {
      const auto sent = out.bytes.first(std::min(out.bytes.size(), kPartBytes));
      const auto received = in.bytes.first(std::min(in.bytes.size(), kPartBytes));
      const auto leaving = std::span(leaving_).first(sent.size() + kTagBytes);
      const auto arriving = std::span(arriving_).first(received.size() + kTagBytes);
      if (out.to != kNobody) peers_[out.to].out.seal(label, sent, leaving);
      inner_->exchange(label, {out.to, leaving}, {in.from, arriving});
      if (in.from != kNobody && !peers_[in.from].in.open(label, arriving, received)) {
        throw PeerError("a message from {} was altered on its way.", peers_[in.from].name);
      }
      out = sent.size() == out.bytes.size() ? Outgoing() : Outgoing{out.to, out.bytes.subspan(sent.size())};
      in = received.size() == in.bytes.size() ? Incoming() : Incoming{in.from, in.bytes.subspan(received.size())};
    }
  }

 private:
  struct Peer {
    std::string name;
    Cipher out;
    Cipher in;
  };

  std::vector<Peer> peers_;
  std::vector<std::byte> leaving_ = std::vector<std::byte>(kPartBytes + kTagBytes);
  std::vector<std::byte> arriving_ = leaving_;
  // Last, so that it goes before the buffers.
  std::unique_ptr<Transport> inner_;
};

}  // namespace

std::unique_ptr<Transport> encrypted(std::unique_ptr<Transport> inner, const Mesh& mesh) {
  return std::make_unique<EncryptedTransport>(std::move(inner), mesh);
}

}  // namespace bivy::net
