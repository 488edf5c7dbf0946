#include <gtest/gtest.h>

#include <array>
#include <future>
#include <sstream>

#include "net/address.h"
#include "support/child.h"
#include "support/expect.h"
#include "support/group.h"
#include "support/scratch.h"

namespace bivy::net {
namespace {

using namespace std::chrono_literals;
using testing::throws;

int64_t count_ranks(Communicator& group) {
  int64_t one = 1;
  group.all_reduce(std::as_writable_bytes(std::span(&one, 1)), DType::Int64, Reduction::Sum);
  return one;
}

/// Trades addresses through files in `folder`, and connects as one of two ranks.
Communicator meet(const std::string& folder, int rank, const GroupOptions& options) {
  const auto file = [&](int owner) { return folder + "/" + std::to_string(owner); };
  Rendezvous rendezvous(options);
  std::filesystem::create_symlink(rendezvous.address(), file(rank));  // A link appears with its text, atomically.
  BIVY_CHECK(testing::eventually([&] { return std::filesystem::is_symlink(file(1 - rank)); }));
  return rendezvous.connect(
      rank, std::array<std::string, 2>{std::filesystem::read_symlink(file(0)), std::filesystem::read_symlink(file(1))});
}

// Rank 1 in a process of its own. It takes part in one collective, and then waits in the next.
TEST(Peer, DISABLED_Process) {
  if (!testing::child_argument()) GTEST_SKIP();
  Communicator group = meet(testing::child_argument(), 1, testing::group_options(2, TransportChoice::Auto));
  EXPECT_EQ(count_ranks(group), 2);
  group.broadcast({}, 0);
}

class Faults : public ::testing::TestWithParam<TransportChoice> {
 protected:
  Communicator meet_peer(std::chrono::milliseconds deadline) {
    GroupOptions options = testing::group_options(2, GetParam());
    options.deadline = deadline;
    Communicator group = meet(folder.root(), 0, options);
    EXPECT_EQ(group.transport_name(), GetParam() == TransportChoice::Tcp ? "tcp" : "shared memory");
    EXPECT_EQ(count_ranks(group), 2);
    return group;
  }

  testing::Scratch folder;
  testing::Child peer{"Peer.DISABLED_Process", folder.root()};
  std::string too_big_to_queue = std::string(32 << 20, 'x');
};

TEST_P(Faults, AKilledPeerIsNamed) {
  Communicator group = meet_peer(1min);
  peer.halt(SIGKILL);
  EXPECT_TRUE(throws<PeerError>([&] { count_ranks(group); }, {"rank 1 on " + host_name(), "closed its connection"}));
  EXPECT_TRUE(throws<PeerError>([&] { group.broadcast({}, 0); }, {"rank 1", "closed its connection"}));
}

TEST_P(Faults, APeerKilledDuringASendIsNamed) {
  Communicator group = meet_peer(1min);
  peer.halt(SIGSTOP);
  const std::jthread killer([&] {
    std::this_thread::sleep_for(50ms);
    peer.halt(SIGKILL);
  });
  EXPECT_TRUE(throws<PeerError>([&] { group.broadcast(std::as_writable_bytes(std::span(too_big_to_queue)), 0); },
                                {"rank 1", "closed its connection"}));
}

TEST_P(Faults, AFrozenPeerMissesTheDeadline) {
  Communicator group = meet_peer(1500ms);
  peer.halt(SIGSTOP);
  EXPECT_TRUE(
      throws<PeerError>([&] { count_ranks(group); }, {"gave up waiting for rank 1 on " + host_name(), "1.5 s"}));
}

TEST_P(Faults, AbortEndsAWaitForAFrozenPeer) {
  Communicator group = meet_peer(1min);
  peer.halt(SIGSTOP);
  const std::jthread notice([&] {
    std::this_thread::sleep_for(50ms);
    group.abort("worker 1 was lost");
    group.abort("an afterthought");
  });
  EXPECT_TRUE(throws<PeerError>([&] { group.broadcast(std::as_writable_bytes(std::span(too_big_to_queue)), 0); },
                                {"worker 1 was lost"}));
}

INSTANTIATE_TEST_SUITE_P(Transports, Faults, ::testing::Values(TransportChoice::Auto, TransportChoice::Tcp));

TEST(Waits, OutlastASlowPeerThatThenLeavesAtOnce) {
  for (const TransportChoice transport : {TransportChoice::Auto, TransportChoice::Tcp}) {
    testing::run_group(3, transport, [](Communicator& group) {
      std::array data{static_cast<std::byte>(group.rank())};
      if (group.rank() == 2) std::this_thread::sleep_for(50ms);
      group.broadcast(data, 2);
      EXPECT_EQ(data[0], std::byte{2});
    });
  }
}

}  // namespace
}  // namespace bivy::net
