#include <gtest/gtest.h>

#include <deque>

#include "net/encrypted_transport.h"
#include "support/expect.h"
#include "support/group.h"

namespace bivy::net {
namespace {

using testing::throws;
using Wire = std::deque<std::string>;

/// Lets a test see and change what would cross the network.
class Tapped final : public Transport {
 public:
  explicit Tapped(Wire& wire) : wire_(&wire) {}
  std::string_view name() const override { return "tcp"; }
  void exchange(uint64_t /*label*/, Outgoing out, Incoming in) override {
    if (out.to != kNobody) wire_->emplace_back(reinterpret_cast<const char*>(out.bytes.data()), out.bytes.size());
    if (in.from == kNobody) return;
    std::ranges::copy(std::as_bytes(std::span(wire_->front())), in.bytes.begin());
    wire_->pop_front();
  }

 private:
  Wire* wire_;
};

std::unique_ptr<Transport> end_of(int rank, Wire& wire) {
  Mesh mesh{.rank = rank};
  for (const char* peer : {"first", "second"}) mesh.links.push_back({.peer = peer, .key = "key"});
  return encrypted(std::make_unique<Tapped>(wire), mesh);
}

TEST(Encryption, HidesMessagesAndRefusesAnyThatWereChangedOrRepeated) {
  const std::string plain = "the weights of the model";
  std::string got = plain;
  const auto receive = [&](Transport& end) { end.exchange(7, {}, {0, std::as_writable_bytes(std::span(got))}); };
  Wire wire;
  end_of(0, wire)->exchange(7, {1, std::as_bytes(std::span(plain))}, {});
  const std::string sealed = wire.front();
  EXPECT_EQ(sealed.find("weights"), std::string::npos);

  for (size_t place = 0; place < sealed.size(); ++place) {
    wire = {sealed};
    wire.front()[place] ^= 1;
    EXPECT_TRUE(throws<PeerError>([&] { receive(*end_of(1, wire)); }, {"first", "altered"}));
  }
  wire = {sealed, sealed};
  const auto receiver = end_of(1, wire);
  receive(*receiver);
  EXPECT_EQ(got, plain);
  EXPECT_TRUE(throws<PeerError>([&] { receive(*receiver); }, {"altered"}));
}

TEST(Encryption, CollectivesCarryUnevenLengths) {
  const auto part_of = [](int rank) {
    return std::string(size_t{1'048'576} * rank + (rank / 2), static_cast<char>('a' + rank));
  };
  const auto gather = [&](Communicator& group) {
    EXPECT_EQ(group.transport_name(), "encrypted tcp");
    EXPECT_TRUE(group.all_gather(part_of(group.rank())) == (std::vector{part_of(0), part_of(1), part_of(2)}));
  };
  testing::run_group(3, TransportChoice::Tcp, gather, /*encrypt=*/true);
}

}  // namespace
}  // namespace bivy::net
