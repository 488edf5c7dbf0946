#include "data/loader/local_copies.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/tensor.h"
#include "data/storage/spare_disk.h"

namespace bivy::data {
namespace {

/// Empty if none can be made.
net::Descriptor nameless_file_in(const std::string& folder) {
  std::string name = join_path(folder, "bivy-XXXXXX");
  const int descriptor = folder.empty() ? -1 : mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0) return {};
  unlink(name.c_str());
  return {descriptor, "make a temporary file"};
}

}  // namespace

int64_t LocalCopies::free_bytes() { return DiskRoom::of(temporary_folder_on_disk()).free; }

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
  if (!folder_) file_ = nameless_file_in(folder_.emplace(temporary_folder_on_disk()));
  const int64_t wanted = held_bytes_ + bytes;
  return file_ && wanted <= settings_.most_bytes && DiskRoom::of(*folder_).has_more_for(wanted);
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
