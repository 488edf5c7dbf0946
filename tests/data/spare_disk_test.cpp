#include "data/storage/spare_disk.h"

#include <gtest/gtest.h>

namespace bivy::data {
namespace {

constexpr int64_t kGigabyte = int64_t{1} << 30;

TEST(DiskRoom, AJobMayTakeAllButAFifthOfADiskOrALittleOfAFullerOne) {
  EXPECT_TRUE((DiskRoom{.free = 210 * kGigabyte, .total = 1000 * kGigabyte}.has_more_for(500 * kGigabyte)));
  const DiskRoom fuller{.free = 160 * kGigabyte, .total = 1000 * kGigabyte};
  EXPECT_TRUE(fuller.has_more_for(9 * kGigabyte));
  EXPECT_FALSE(fuller.has_more_for(11 * kGigabyte));
  EXPECT_FALSE(DiskRoom::of("").has_more_for(0));
}

}  // namespace
}  // namespace bivy::data
