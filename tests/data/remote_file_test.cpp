#include "data/storage/remote_file.h"

#include <arrow/io/interfaces.h>
#include <gtest/gtest.h>

#include <atomic>
#include <mutex>

#include "base/error.h"
#include "base/random.h"

namespace bivy::data {
namespace {

char byte_at(int64_t offset) { return static_cast<char>(offset % 251); }

struct Requests {
  int count = 0;
  int64_t furthest = 0;
  bool fail = false;
  std::mutex mutex;

  Fetch fetch() {
    return [this](int64_t offset, std::span<char> into) {
      const std::scoped_lock lock(mutex);
      if (fail) throw Error("an outage");
      ++count;
      for (char& byte : into) byte = byte_at(offset++);
      furthest = std::max(furthest, offset);
    };
  }
};

void expect_bytes(arrow::io::RandomAccessFile& file, int64_t offset, int64_t count) {
  std::string got(count, '\0');
  ASSERT_EQ(file.ReadAt(offset, count, got.data()).ValueOr(-1), count);
  for (int64_t i = 0; i < count; i += 97) ASSERT_EQ(got[i], byte_at(offset + i)) << offset + i;
}

TEST(RemoteFile, AStretchThatIsReadInOrderTakesFewRequestsAndNothingBeyondIt) {
  constexpr int64_t kStep = 64 << 10;
  constexpr int64_t kEnd = 1000 + (320 * kStep);
  Requests requests;
  auto file = remote_file(2 * kEnd, requests.fetch());
  ASSERT_TRUE(file->WillNeed({{1000, kEnd - 1000}}).ok());
  for (int64_t offset = 1000; offset < kEnd; offset += kStep) expect_bytes(*file, offset, kStep);
  file.reset();
  EXPECT_LE(requests.count, 6);
  EXPECT_EQ(requests.furthest, kEnd);
}

TEST(RemoteFile, ALongReadKeepsSeveralRequestsUnderWay) {
  constexpr int64_t kStep = 1 << 20;
  Requests requests;
  auto file = remote_file(1000 * kStep, requests.fetch());
  ASSERT_TRUE(file->WillNeed({{0, 1000 * kStep}}).ok());
  for (int64_t offset = 0; offset < 70 * kStep; offset += kStep) expect_bytes(*file, offset, kStep);
  file.reset();
  EXPECT_EQ(requests.furthest, (1 + (5 + 2) * 16) * kStep);
}

TEST(RemoteFile, AFailureAheadIsTriedAgainWhereItWas) {
  constexpr int64_t kStep = 1 << 20;
  constexpr int64_t kBad = 81 * kStep;
  Requests requests;
  std::atomic<bool> has_failed = false;
  auto file = remote_file(1000 * kStep, [&, fetch = requests.fetch()](int64_t offset, std::span<char> into) {
    if (offset == kBad && !has_failed.exchange(true)) throw Error("an outage");
    fetch(offset, into);
  });
  ASSERT_TRUE(file->WillNeed({{0, 1000 * kStep}}).ok());
  for (int64_t offset = 0; offset < kBad; offset += kStep) expect_bytes(*file, offset, kStep);
  EXPECT_EQ(file->ReadAt(kBad, kStep).status().message(), "an outage");
  expect_bytes(*file, kBad, kStep);
  file.reset();
  EXPECT_LT(requests.furthest, 2 * kBad);
}

TEST(RemoteFile, AnyOrderOfReadsGivesTheFilesBytes) {
  constexpr int64_t kSize = 1 << 20;
  for (uint64_t seed = 0; seed < 20; ++seed) {
    Requests requests;
    const auto file = remote_file(kSize, requests.fetch());
    ASSERT_TRUE(file->WillNeed({{0, static_cast<int64_t>(seed) * kSize / 16}}).ok());
    for (int64_t i = 0, offset = 0; i < 200; i += 2) {
      if (random_below(seed, i, 5) == 0) offset = static_cast<int64_t>(random_below(seed + 1, i, kSize));
      const int64_t count = std::min(static_cast<int64_t>(random_below(seed, i + 1, 3000)), kSize - offset);
      expect_bytes(*file, offset, count);
      offset += count;
    }
  }
}

TEST(RemoteFile, AFailureIsToldAndLeavesNoWrongBytes) {
  Requests requests;
  const auto file = remote_file(1000, requests.fetch());
  expect_bytes(*file, 0, 100);
  requests.fail = true;
  EXPECT_EQ(file->ReadAt(100, 10).status().message(), "an outage");
  requests.fail = false;
  expect_bytes(*file, 100, 10);
}

}  // namespace
}  // namespace bivy::data
