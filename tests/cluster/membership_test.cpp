#include "cluster/membership.h"

#include <gtest/gtest.h>

#include "base/error.h"
#include "support/expect.h"

namespace bivy::cluster {
namespace {

using namespace std::chrono_literals;
using testing::throws;

constexpr Membership::Time kStart;

TEST(Membership, GivesTheRankAskedForOrTheLowestFree) {
  Membership group(3, 10s, kStart);
  EXPECT_EQ(group.admit(1, "b", 11, kStart), 1);
  EXPECT_TRUE(throws<PeerError>([&] { group.admit(1, "x", 0, kStart); }, {"rank 1 is taken by process 11 on b"}));
  EXPECT_TRUE(throws<PeerError>([&] { group.admit(3, "x", 0, kStart); }, {"ranks 0 to 2"}));
  EXPECT_EQ(group.admit({}, "a", 10, kStart), 0);
  EXPECT_EQ(group.admit({}, "c", 12, kStart), 2);
  EXPECT_TRUE(throws<PeerError>([&] { group.admit({}, "x", 0, kStart); }, {"already has its 3 workers"}));
  EXPECT_EQ(group.generation(), 3);

  group.remove(1);
  EXPECT_EQ(group.admit({}, "d", 13, kStart), 1);
  EXPECT_EQ(group.generation(), 5);
  std::string hosts;
  for (const MemberInfo& member : group.members()) hosts += member.host;
  EXPECT_EQ(hosts, "adc");
}

TEST(Membership, FindsTheSilent) {
  Membership group(2, 10s, kStart);
  group.admit({}, "a", 1, kStart);
  group.admit({}, "b", 2, kStart);
  for (auto time = 1s; time < 10s; ++time) {
    group.heard_from(0, kStart + time);
    EXPECT_TRUE(group.silent(kStart + time).empty());
  }
  EXPECT_EQ(group.silent(kStart + 10s), std::vector{1});
}

TEST(Membership, DoesNotBlameMembersForItsOwnSuspension) {
  Membership group(2, 10s, kStart);
  group.admit({}, "a", 1, kStart);
  group.admit({}, "b", 2, kStart);
  const Membership::Time woken = kStart + 8h;
  EXPECT_TRUE(group.silent(woken).empty());
  for (auto time = 1s; time < 10s; ++time) group.heard_from(1, woken + time);
  EXPECT_EQ(group.silent(woken + 10s), std::vector{0});
}

}  // namespace
}  // namespace bivy::cluster
