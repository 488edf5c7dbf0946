#include "data/storage/mapped_file.h"

#include <arrow/io/file.h>
#include <sys/mman.h>
#include <xxhash.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/tensor.h"
#include "data/storage/arrow_status.h"
#include "data/storage/scratch_folder.h"
#include "data/storage/storage.h"

namespace bivy::data {
namespace {

constexpr int64_t kSmallestMapped = 256 << 10;
constexpr size_t kMappedBlock = size_t{8} << 20U;

MappedFile map_local(const std::string& path) {
  const auto file = check(arrow::io::ReadableFile::Open(path), "read", path);
  const auto size = static_cast<size_t>(check(file->GetSize(), "read", path));
  void* const start = mmap(nullptr, size, PROT_READ, MAP_SHARED, file->file_descriptor(), 0);
  if (start == MAP_FAILED) throw Error("cannot map {}: {}.", path, std::strerror(errno));
  return {{static_cast<std::byte*>(start), [size](std::byte* bytes) { munmap(bytes, size); }}, size, true};
}

// The copy loses its name at once, so nothing need be synced or cleared away later.
MappedFile map_copy(arrow::io::RandomAccessFile& source, std::string_view path) {
  const ScratchFolder scratch;
  const std::string name = join_path(scratch.path(), "copy");
  const auto copy = check(arrow::io::FileOutputStream::Open(name), "write", name);
  std::string block(kMappedBlock, '\0');
  while (const int64_t got = check(source.Read(std::ssize(block), block.data()), "read", path)) {
    if (const arrow::Status status = copy->Write(block.data(), got); !status.ok()) {
      throw Error("cannot copy {} to {}: {}. Set TMPDIR to a folder with more room.", path, name, status.message());
    }
  }
  return map_local(name);
}

}  // namespace

MappedFile MappedFile::of(std::string_view path, bool copies) {
  const auto file = open_file(path);
  const int64_t size = check(file->GetSize(), "read", path);
  if (size >= kSmallestMapped)
    return copies || !is_local(path) ? map_copy(*file, path) : map_local(absolute_path(path));
  MappedFile small{allocate_aligned(size)};
  small.size = check(file->Read(size, small.bytes.get()), "read", path);
  return small;
}

uint64_t MappedFile::checksum() const {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(), XXH3_freeState);
  BIVY_CHECK(XXH3_64bits_reset(state.get()) == XXH_OK);
  for (size_t first = 0; first < size; first += kMappedBlock) {
    const size_t length = std::min(kMappedBlock, size - first);
    XXH3_64bits_update(state.get(), bytes.get() + first, length);
    if (is_mapped) madvise(bytes.get() + first, length, MADV_DONTNEED);
  }
  return XXH3_64bits_digest(state.get());
}

}  // namespace bivy::data
