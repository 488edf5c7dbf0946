#include "base/tether.h"

#include <gtest/gtest.h>
#include <pthread.h>
#include <sched.h>

#include <latch>

namespace bivy {
namespace {

int cores_of(pthread_t thread) {
  cpu_set_t allowed{};
  pthread_getaffinity_np(thread, sizeof(allowed), &allowed);
  return CPU_COUNT(&allowed);
}

TEST(Tether, HoldsTheOtherThreadToOneCoreUntilItIsUntied) {
  const int all = cores_of(pthread_self());
  std::latch done(1);
  std::jthread thread([&] { done.wait(); });
  Tether tether(thread);
  for (int round = 0; round < 2; ++round) {
    tether.tie();
    EXPECT_EQ(cores_of(thread.native_handle()), 1);
    EXPECT_EQ(cores_of(pthread_self()), all);
    tether.untie();
    EXPECT_EQ(cores_of(thread.native_handle()), all);
  }
  done.count_down();
}

}  // namespace
}  // namespace bivy
