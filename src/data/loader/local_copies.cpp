#include "data/loader/local_copies.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>

#include "base/environment.h"
#include "base/tensor.h"

namespace bivy::data {
namespace {

/// YARN gives up a disk that is 90% full, and a kubelet evicts pods at 85%.
constexpr double kLeastFreeShare = 0.2;
/// Of what is free on a disk that is fuller than that.
constexpr double kShareOfFullDisk = 1.0 / 16;

/// Not on a file system in memory, which would count towards the worker's limit.
net::Descriptor nameless_file_on_disk() {
  for (const std::string& folder :
       {environment("BIVY_TMPDIR"), environment("TMPDIR"), std::string("/tmp"), std::string("/var/tmp")}) {
    struct statfs disk = {};
    if (statfs(folder.c_str(), &disk) != 0 || disk.f_type == TMPFS_MAGIC || disk.f_type == RAMFS_MAGIC) continue;
    std::string name = join_path(folder, "bivy-XXXXXX");
    const int descriptor = mkostemp(name.data(), O_CLOEXEC);
    if (descriptor < 0) continue;
    unlink(name.c_str());
    return {descriptor, "make a temporary file"};
  }
  return {};
}

}  // namespace

int64_t LocalCopies::free_bytes() {
  struct statfs disk = {};
  return fstatfs(nameless_file_on_disk().get(), &disk) == 0 ? static_cast<int64_t>(disk.f_bavail) * disk.f_frsize : 0;
}

void LocalCopies::read(const std::string& path, int64_t size, int64_t offset, std::span<char> into,
                       const Fetch& fetch) {
  const int64_t chunk_bytes = settings_.chunk_bytes;
  while (!into.empty()) {
    const int64_t start = offset / chunk_bytes * chunk_bytes;
    const int64_t count = std::min(std::ssize(into), start + chunk_bytes - offset);
    const std::shared_ptr<Chunk> chunk = chunk_for({path, start}, std::min(chunk_bytes, size - start));
    const bool is_copied =
        chunk && fill(*chunk, start, fetch) &&
        pread(file_.get(), into.data(), count, (chunk->slot * chunk_bytes) + offset - start) == count;
    if (!is_copied) fetch(offset, into.first(count));
    offset += count;
    into = into.subspan(count);
  }
}

void LocalCopies::begin_pass() {
  const std::scoped_lock lock(mutex_);
  drop_unused_since(pass_++);
  is_full_ = false;
}

std::shared_ptr<LocalCopies::Chunk> LocalCopies::chunk_for(const Key& key, int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  auto found = chunks_.find(key);
  if (found == chunks_.end()) {
    // What this pass has used stays, for it will be used again many times.
    if (!has_room_for(bytes) && !std::exchange(is_full_, true)) drop_unused_since(pass_);
    if (!has_room_for(bytes)) {
      if (settings_.on_no_room) std::exchange(settings_.on_no_room, nullptr)();
      return nullptr;
    }
    if (free_slots_.empty()) free_slots_.push_back(slots_++);
    found = chunks_.emplace(key, std::make_shared<Chunk>()).first;
    found->second->slot = free_slots_.back();
    found->second->bytes = bytes;
    free_slots_.pop_back();
    held_bytes_ += bytes;
  }
  found->second->last_pass = pass_;
  return found->second;
}

bool LocalCopies::has_room_for(int64_t bytes) {
  if (!std::exchange(has_sought_disk_, true)) file_ = nameless_file_on_disk();
  struct statfs disk = {};
  if (!file_ || fstatfs(file_.get(), &disk) != 0) return false;
  const int64_t wanted = held_bytes_ + bytes;
  const auto free_blocks = static_cast<double>(disk.f_bavail);
  const double wanted_blocks = static_cast<double>(wanted) / static_cast<double>(disk.f_frsize);
  return wanted <= settings_.most_bytes && (free_blocks > kLeastFreeShare * static_cast<double>(disk.f_blocks) ||
                                            wanted_blocks < kShareOfFullDisk * free_blocks);
}

void LocalCopies::drop_unused_since(int64_t pass) {
  std::erase_if(chunks_, [&](const auto& entry) {
    const std::shared_ptr<Chunk>& chunk = entry.second;
    const bool is_being_read = chunk.use_count() > 1;
    if (chunk->last_pass >= pass || is_being_read) return false;
    fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, chunk->slot * settings_.chunk_bytes,
              settings_.chunk_bytes);
    free_slots_.push_back(chunk->slot);
    held_bytes_ -= chunk->bytes;
    return true;
  });
}

bool LocalCopies::fill(Chunk& chunk, int64_t offset, const Fetch& fetch) {
  const std::scoped_lock lock(chunk.mutex);
  const int64_t bytes = chunk.bytes;
  if (chunk.state == Chunk::State::Empty) {
    if (settings_.check_in) settings_.check_in();
    const std::shared_ptr<std::byte> contents = allocate_aligned(bytes);
    fetch(offset, {reinterpret_cast<char*>(contents.get()), static_cast<size_t>(bytes)});
    const bool is_written = pwrite(file_.get(), contents.get(), bytes, chunk.slot * settings_.chunk_bytes) == bytes;
    chunk.state = is_written ? Chunk::State::Filled : Chunk::State::Unwritable;
  }
  return chunk.state == Chunk::State::Filled;
}

}  // namespace bivy::data
