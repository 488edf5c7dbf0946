#include "data/table/file_copies.h"

#include <arrow/io/file.h>
#include <arrow/io/interfaces.h>
#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "base/thread_pool.h"
#include "data/storage/arrow_status.h"
#include "data/storage/spare_disk.h"
#include "data/storage/storage.h"

namespace bivy::data {
namespace {

/// The copies take at most one of so many parts of what is free.
constexpr int64_t kPartsOfFreeRoom = 8;
constexpr int64_t kCopiesAtOnce = 4;
constexpr int64_t kCopyBlockBytes = int64_t{1} << 20;

// It is of no use after a power cut, so it is not synced.
void copy_here(TableFile& file, const std::string& path) {
  const auto source = open_file(file.absolute_path);
  check(source->WillNeed({{0, file.size}}));
  const auto copy = check(arrow::io::FileOutputStream::Open(path), "write", path);
  std::string block(std::min(file.size, kCopyBlockBytes), '\0');
  while (const int64_t got = check(source->Read(std::ssize(block), block.data()), "read", file.name)) {
    check(copy->Write(block.data(), got), "write", path);
  }
  check(copy->Close(), "write", path);
  file.check_unchanged();
  file.copy = path;
}

}  // namespace

void copy_files_here(std::span<TableFile> files, const std::string& folder,
                     const std::function<bool(const TableFile&)>& is_wanted) {
  std::vector<TableFile*> remote;
  int64_t bytes = 0;
  for (TableFile& file : files) {
    if (is_local(file.path_to_read()) || file.format == Format::Image) continue;
    remote.push_back(&file);
    bytes += file.size;
  }
  if (folder.empty() || remote.empty()) return;
  make_folder(folder, 0700);
  if (bytes > DiskRoom::of(folder).free / kPartsOfFreeRoom) return;
  // An earlier call may have left its copies there.
  const size_t earlier = list_folder(folder).size();
  ThreadPool(static_cast<int>(std::min(kCopiesAtOnce, std::ssize(remote)))).run(std::ssize(remote), [&](int64_t i) {
    if (is_wanted(*remote[i])) copy_here(*remote[i], join_path(folder, fmt::format("{}-{}", earlier, i)));
  });
}

}  // namespace bivy::data
