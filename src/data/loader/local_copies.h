#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "data/storage/remote.h"
#include "net/descriptor.h"

namespace bivy::data {

/// Keeps what a worker reads of a remote cache on its node's disk. A shuffled epoch reads a few kilobytes at a time,
/// which no storage service would bear, so the first read of any part of a chunk fetches all of it.
/// The copies are in one file without a name, which goes with the process. Thread-safe.
class LocalCopies {
 public:
  struct Settings {
    int64_t chunk_bytes = int64_t{8} << 20;
    /// Beside this limit, room is always left for the node's other users.
    int64_t most_bytes = INT64_MAX;
    /// Called before each fetch. It may throw to give up.
    std::function<void()> check_in;
    /// Called the first time that there is no room for a copy.
    std::function<void()> on_no_room;
  };

  /// On the disk that would hold them, or 0 if there is none.
  static int64_t free_bytes();

  explicit LocalCopies(Settings settings) : settings_(std::move(settings)) {}

  /// Fills `into` from `offset` on. `fetch` reads the file itself, which has `size` bytes and never changes.
  /// Where there is no room for a copy, it fetches only what is asked for.
  void read(const std::string& path, int64_t size, int64_t offset, std::span<char> into, const Fetch& fetch);

  /// Call as an epoch begins. Copies that the last one did not use are dropped, and the rest give way to new ones.
  void begin_pass();

 private:
  struct Chunk {
    enum class State : uint8_t { Empty, Filled, Unwritable };

    int64_t slot = 0;
    /// A file's last chunk leaves a hole in its slot, which takes no room.
    int64_t bytes = 0;
    int64_t last_pass = 0;
    /// Held while it is fetched.
    std::mutex mutex;
    State state = State::Empty;
  };
  using Key = std::pair<std::string, int64_t>;

  /// Null if there is no room.
  std::shared_ptr<Chunk> chunk_for(const Key& key, int64_t bytes);
  bool has_room_for(int64_t bytes);
  void drop_unused_since(int64_t pass);
  bool fill(Chunk& chunk, int64_t offset, const Fetch& fetch);

  Settings settings_;
  std::mutex mutex_;
  net::Descriptor file_;
  /// Where that is, once it has been sought.
  std::optional<std::string> folder_;
  bool is_full_ = false;
  std::map<Key, std::shared_ptr<Chunk>> chunks_;
  int64_t held_bytes_ = 0;
  int64_t slots_ = 0;
  std::vector<int64_t> free_slots_;
  int64_t pass_ = 0;
};

}  // namespace bivy::data
