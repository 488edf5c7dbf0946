#include "data/loader/local_copies.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "base/error.h"
#include "base/random.h"
#include "support/expect.h"

namespace bivy::data {
namespace {

constexpr int64_t kCopiedChunk = 100;

/// A remote file that counts its requests.
struct CountedFile {
  explicit CountedFile(std::string name, int64_t size) : path(std::move(name)), bytes(size, '\0') {
    for (int64_t i = 0; i < size; ++i) bytes[i] = static_cast<char>(random_bits(path[0], i));
  }

  void expect_read(LocalCopies& copies, int64_t offset, int64_t count) {
    std::string got(count, '\0');
    copies.read(path, std::ssize(bytes), offset, got, [&](int64_t from, std::span<char> into) {
      ++requests;
      EXPECT_EQ(bytes.copy(into.data(), into.size(), from), into.size());
    });
    EXPECT_EQ(got, bytes.substr(offset, count));
  }

  std::string path;
  std::string bytes;
  std::atomic<int> requests = 0;
};

TEST(LocalCopies, ManySmallReadsMakeOneRequestForEachChunk) {
  LocalCopies copies({.chunk_bytes = kCopiedChunk});
  CountedFile first("a", 1050);
  CountedFile second("b", 300);
  for (int epoch = 0; epoch < 3; ++epoch) {
    copies.begin_pass();
    std::vector<std::jthread> readers;
    readers.reserve(4);
    for (uint64_t reader = 0; reader < 4; ++reader) {
      readers.emplace_back([&, reader] {
        for (int i = 0; i < 300; ++i) {
          CountedFile& file = i % 3 == 0 ? second : first;
          const auto offset = static_cast<int64_t>(random_below(reader, i, file.bytes.size()));
          file.expect_read(copies, offset, std::min<int64_t>(i, std::ssize(file.bytes) - offset));
        }
      });
    }
  }
  EXPECT_EQ(first.requests, 11);
  EXPECT_EQ(second.requests, 3);
}

TEST(LocalCopies, AFullDiskKeepsWhatThisEpochUses) {
  LocalCopies copies({.chunk_bytes = kCopiedChunk, .most_bytes = 2 * kCopiedChunk});
  CountedFile file("a", 400);
  const auto requests_for = [&](std::initializer_list<int64_t> chunks) {
    file.requests = 0;
    copies.begin_pass();
    for (int round = 0; round < 5; ++round) {
      for (const int64_t chunk : chunks) file.expect_read(copies, (chunk * kCopiedChunk) + round, 10);
    }
    return file.requests.load();
  };
  EXPECT_EQ(requests_for({0, 1, 2}), 2 + 5);
  EXPECT_EQ(requests_for({1, 3}), 1);
  EXPECT_EQ(requests_for({2, 0}), 2);
}

TEST(LocalCopies, ASmallFileTakesOnlyItsOwnRoom) {
  LocalCopies copies({.chunk_bytes = kCopiedChunk, .most_bytes = kCopiedChunk});
  for (const char* name : {"a", "b", "c", "d"}) {
    CountedFile file(name, kCopiedChunk / 4);
    for (int64_t offset = 0; offset < 3; ++offset) file.expect_read(copies, offset, 1);
    EXPECT_EQ(file.requests, 1);
  }
}

TEST(LocalCopies, AFailedFetchLeavesNoCopy) {
  LocalCopies copies({.chunk_bytes = kCopiedChunk});
  CountedFile file("a", 50);
  std::string got(5, '\0');
  const auto fail = [](int64_t /*offset*/, std::span<char> /*into*/) { throw Error("an outage"); };
  EXPECT_TRUE(testing::throws<Error>([&] { copies.read(file.path, 50, 0, got, fail); }, {"an outage"}));
  file.expect_read(copies, 0, 50);
}

}  // namespace
}  // namespace bivy::data
