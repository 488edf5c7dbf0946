#include "data/cache.h"

#include <arrow/array/data.h>
#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/ipc/message.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>
#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "data/arrow_status.h"

namespace bivy::data {
namespace {

using Checksum = uint32_t;

constexpr int64_t kBlockBytes = int64_t{256} << 10;
constexpr size_t kMostOpenFiles = 128;
/// Arrow pads each block's body to this, and ends a stream with a marker of the same size.
constexpr int64_t kIpcWord = 8;
constexpr auto kLayoutKey = "bivy.rows";

int64_t stored_bytes(const RowLayout& layout) { return layout.row_bytes() + int64_t{sizeof(Checksum)}; }
int64_t block_rows(const RowLayout& layout) { return std::max<int64_t>(1, kBlockBytes / stored_bytes(layout)); }
int64_t padded(int64_t bytes) { return (bytes + kIpcWord - 1) / kIpcWord * kIpcWord; }

uint64_t checksum_key(std::string_view layout) { return XXH3_64bits(layout.data(), layout.size()); }

/// It covers the layout and the row's number too, so a row from the wrong place or the wrong cache fails.
Checksum checksum(const std::byte* row, int64_t bytes, uint64_t key, int64_t number) {
  return static_cast<Checksum>(XXH3_64bits(row, bytes) + key + static_cast<uint64_t>(number));
}

std::shared_ptr<arrow::Schema> schema_of(const RowLayout& layout) {
  const auto type = arrow::fixed_size_binary(static_cast<int32_t>(stored_bytes(layout)));
  return arrow::schema({arrow::field("row", type, false)},
                       arrow::key_value_metadata({kLayoutKey}, {layout.serialize()}));
}

[[noreturn]] void fail_damaged(const std::string& path) {
  throw Error(
      "the cache file {} is missing, cut short or damaged. Check the disk, delete the file, and run the job again.",
      path);
}

std::shared_ptr<arrow::io::RandomAccessFile> open_cache_file(const std::string& path) {
  if (!exists(path)) fail_damaged(path);
  return open_file(path);
}

}  // namespace

CacheWriter::CacheWriter(std::string_view folder, std::string name)
    : path_(join_path(folder, name)), written_{std::move(name)} {}

void CacheWriter::start(const RowLayout& layout) {
  layout_ = layout;
  checksum_key_ = checksum_key(layout.serialize());
  schema_ = schema_of(layout);
  file_ = std::make_unique<NewFile>(path_);
  writer_ = check(arrow::ipc::MakeStreamWriter(file_->stream(), schema_), "write", path_);
}

void CacheWriter::append(const TensorMap& rows) {
  const RowLayout layout(rows);
  const int64_t count = rows.begin()->second.rows();
  if (count == 0) return;
  if (!file_) start(layout);
  BIVY_CHECK(layout == layout_);

  const int64_t stored = stored_bytes(layout_);
  const int64_t per_block = block_rows(layout_);
  std::vector<std::byte*> addresses;
  for (int64_t done = 0; done < count; done += std::ssize(addresses)) {
    const int64_t held = written_.rows % per_block;
    addresses.resize(std::min(count - done, per_block - held));
    block_.resize((held + std::ssize(addresses)) * stored);
    for (int64_t i = 0; i < std::ssize(addresses); ++i) addresses[i] = block_.data() + ((held + i) * stored);
    layout_.pack(rows, done, addresses);
    for (std::byte* row : addresses) {
      const Checksum sum = checksum(row, layout_.row_bytes(), checksum_key_, written_.rows++);
      std::memcpy(row + layout_.row_bytes(), &sum, sizeof(sum));
    }
    if (written_.rows % per_block == 0) write_block();
  }
}

void CacheWriter::write_block() {
  const int64_t rows = std::ssize(block_) / stored_bytes(layout_);
  auto column = arrow::ArrayData::Make(schema_->field(0)->type(), rows, {nullptr, arrow::Buffer::Wrap(block_)}, 0);
  check(writer_->WriteRecordBatch(*arrow::RecordBatch::Make(schema_, rows, {std::move(column)})), "write", path_);
  block_.clear();
}

CacheFile CacheWriter::finish() {
  if (file_) {
    if (!block_.empty()) write_block();
    check(writer_->Close(), "write", path_);
    file_->commit();
  }
  return written_;
}

Cache::Cache(std::string_view folder, const std::vector<CacheFile>& files) : open_(kMostOpenFiles) {
  for (const CacheFile& file : files) {
    if (file.rows == 0) continue;
    paths_.push_back(join_path(folder, file.name));
    starts_.push_back(rows() + file.rows);
  }
  BIVY_CHECK(rows() > 0);
  read_geometry();
}

/// All files have the first one's schema, and all blocks have a header of one size.
void Cache::read_geometry() {
  const auto file = open_cache_file(paths_[0]);
  const auto stream = arrow::ipc::RecordBatchStreamReader::Open(file);
  if (!stream.ok() || !(*stream)->schema()->HasMetadata()) fail_damaged(paths_[0]);
  const std::string layout = (*stream)->schema()->metadata()->Get(kLayoutKey).ValueOr("");
  try {
    layout_ = RowLayout::deserialize(layout);
  } catch (const std::exception&) {
    fail_damaged(paths_[0]);
  }
  checksum_key_ = checksum_key(layout);

  schema_bytes_ = check(file->Tell(), "read", paths_[0]);
  const auto block = arrow::ipc::ReadMessage(file.get());
  if (!block.ok() || *block == nullptr) fail_damaged(paths_[0]);
  block_header_bytes_ = check(file->Tell(), "read", paths_[0]) - schema_bytes_ - (*block)->body_length();
}

Cache Cache::twin() const {
  Cache other = *this;
  std::ranges::fill(other.open_, OpenFile());
  return other;
}

int64_t Cache::offset_of(int64_t row) const {
  const int64_t per_block = block_rows(layout_);
  const int64_t block_bytes = block_header_bytes_ + padded(per_block * stored_bytes(layout_));
  return schema_bytes_ + (row / per_block * block_bytes) + block_header_bytes_ +
         (row % per_block * stored_bytes(layout_));
}

arrow::io::RandomAccessFile& Cache::opened(size_t file) {
  OpenFile& slot = open_[file % open_.size()];
  if (!slot.file || slot.index != file) {
    auto fresh = open_cache_file(paths_[file]);
    const int64_t last_row = starts_[file + 1] - starts_[file] - 1;
    const int64_t size = padded(offset_of(last_row) + stored_bytes(layout_)) + kIpcWord;
    if (check(fresh->GetSize(), "read", paths_[file]) != size) fail_damaged(paths_[file]);
    slot = {file, std::move(fresh)};
  }
  return *slot.file;
}

void Cache::read(int64_t first, int64_t count, std::byte* into) {
  BIVY_CHECK(first >= 0 && count >= 0 && first + count <= rows());
  const int64_t per_block = block_rows(layout_);
  while (count > 0) {
    const size_t file = std::ranges::upper_bound(starts_, first) - starts_.begin() - 1;
    const int64_t row = first - starts_[file];
    const int64_t part = std::min({count, starts_[file + 1] - first, per_block - (row % per_block)});
    read_in_block(file, row, part, into);
    first += part;
    count -= part;
    into += part * layout_.row_bytes();
  }
}

void Cache::read_in_block(size_t file, int64_t first, int64_t count, std::byte* into) {
  const int64_t stored = stored_bytes(layout_);
  const int64_t bytes = count * stored;
  if (std::ssize(scratch_) < bytes) scratch_.resize(bytes);
  const auto got = opened(file).ReadAt(offset_of(first), bytes, scratch_.data());
  if (check(got, "read", paths_[file]) != bytes) fail_damaged(paths_[file]);
  for (int64_t i = 0; i < count; ++i) {
    const std::byte* row = scratch_.data() + (i * stored);
    Checksum sum = 0;
    std::memcpy(&sum, row + layout_.row_bytes(), sizeof(sum));
    if (sum != checksum(row, layout_.row_bytes(), checksum_key_, first + i)) fail_damaged(paths_[file]);
    into = std::copy_n(row, layout_.row_bytes(), into);
  }
}

}  // namespace bivy::data
