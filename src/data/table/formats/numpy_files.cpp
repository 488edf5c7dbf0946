// An .npz file has a column for each array. An .npy file has the one column "x", unless its columns are given names.

#include <arrow/array/array_base.h>
#include <arrow/array/builder_base.h>
#include <arrow/io/interfaces.h>
#include <fmt/format.h>
#include <zip.h>

#include "base/text.h"
#include "data/storage/arrow_status.h"
#include "data/storage/storage.h"
#include "data/table/encoding.h"
#include "data/table/formats/formats.h"
#include "data/table/formats/npy.h"

namespace bivy::data {
namespace {

using Input = arrow::io::RandomAccessFile;

class Zip {
 public:
  explicit Zip(const TableFile& file) : name_(file.name), size_(file.size), input_(open_file(file.path_to_read())) {
    zip_source_t* source = zip_source_function_create(&Zip::serve, this, nullptr);
    archive_.reset(zip_open_from_source(source, ZIP_RDONLY, nullptr));
    if (archive_) return;
    zip_source_free(source);
    throw InputError("{}: the zip archive or Excel workbook is cut short or damaged. Copy or save it again.", name_);
  }

  std::vector<std::string> array_names() const {
    std::vector<std::string> names;
    check_column_count(zip_get_num_entries(archive_.get(), 0), name_);
    for (int64_t i = 0; i < zip_get_num_entries(archive_.get(), 0); ++i) {
      const char* found = zip_get_name(archive_.get(), i, 0);
      const std::string_view name = found == nullptr ? "" : found;
      if (!name.ends_with(".npy")) {
        throw InputError("{} is a zip archive or an Excel workbook. Unpack it, or save the table as CSV or Parquet.",
                         name_);
      }
      names.push_back(as_utf8(name.substr(0, name.size() - 4)));
    }
    return names;
  }

  /// It must not outlive this.
  Npy array(int index, const std::string& name) const {
    const std::shared_ptr<zip_file_t> member(zip_fopen_index(archive_.get(), index, 0), [](zip_file_t* file) {
      if (file != nullptr) zip_fclose(file);
    });
    zip_stat_t about{};
    zip_stat_index(archive_.get(), index, 0, &about);
    const auto read = [member, left = static_cast<int64_t>(about.size)](std::span<char> into) mutable -> int64_t {
      const int64_t got = member ? zip_fread(member.get(), into.data(), into.size()) : -1;
      char beyond = 0;  // reading past the end is what verifies the checksum
      return (left -= got) == 0 && zip_fread(member.get(), &beyond, 1) != 0 ? -1 : got;
    };
    return {read, fmt::format("{}: {}", name_, quote(name))};
  }

 private:
  static zip_int64_t serve(void* self, void* data, zip_uint64_t length, zip_source_cmd_t command) noexcept {
    Zip& zip = *static_cast<Zip*>(self);
    if (command == ZIP_SOURCE_SUPPORTS) return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    if (command == ZIP_SOURCE_ERROR) return zip_error_to_data(&zip.error_, data, length);
    if (command == ZIP_SOURCE_TELL) return zip.offset_;
    if (command == ZIP_SOURCE_OPEN) zip.offset_ = 0;
    if (command == ZIP_SOURCE_STAT) {
      *static_cast<zip_stat_t*>(data) = {.valid = ZIP_STAT_SIZE, .size = static_cast<zip_uint64_t>(zip.size_)};
      return sizeof(zip_stat_t);
    }
    if (command == ZIP_SOURCE_SEEK) {
      zip.offset_ = zip_source_seek_compute_offset(zip.offset_, zip.size_, data, length, &zip.error_);
      return zip.offset_ < 0 ? -1 : 0;
    }
    if (command != ZIP_SOURCE_READ) return 0;
    const int64_t got = zip.input_->ReadAt(zip.offset_, static_cast<int64_t>(length), data).ValueOr(-1);
    zip.offset_ += std::max<int64_t>(got, 0);
    return got;
  }

  std::string name_;
  int64_t size_;
  std::shared_ptr<Input> input_;
  int64_t offset_ = 0;
  zip_error_t error_{.zip_err = ZIP_ER_READ};
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive_{nullptr, zip_discard};
};

/// Of an .npy file, from a row on.
Npy lone_array(const TableFile& file, int64_t first_row) {
  const std::shared_ptr<Input> input = open_file(file.path_to_read());
  const auto read = [input, name = file.name](std::span<char> into) {
    return check(input->Read(std::ssize(into), into.data()), "read", name);
  };
  Npy array(read, file.name);
  const int64_t start = check(input->Tell(), "read", file.name);
  if (array.rows() > (file.size - start) / array.row_bytes())
    throw InputError("{} is cut short. Copy or save it again.", file.name);
  check(input->Seek(start + (first_row * array.row_bytes())), "read", file.name);
  return array;
}

std::shared_ptr<arrow::Array> column_among(const arrow::Array& flat, int64_t column, int64_t columns) {
  const auto builder = check(arrow::MakeBuilder(flat.type()));
  const arrow::ArraySpan span(*flat.data());
  for (int64_t at = column; at < flat.length(); at += columns) check(builder->AppendArraySlice(span, at, 1));
  return check(builder->Finish());
}

class NumpyReader final : public Reader {
 public:
  NumpyReader(const TableFile& file, const Piece& piece, Projection projection)
      : name_(file.name), projection_(std::move(projection)), next_(piece.begin), end_(piece.end) {
    if (file.format == Format::Npy) {
      arrays_.push_back(lone_array(file, piece.begin));
      columns_in_one_ = std::ssize(file.columns);
      return;
    }
    zip_.emplace(file);
    for (const int index : projection_.indices) arrays_.push_back(zip_->array(index, file.columns[index]));
  }

  std::optional<Chunk> next() override {
    int64_t row_bytes = 1;
    for (const Npy& array : arrays_) row_bytes += array.row_bytes();
    const int64_t rows = std::min({(kChunkBytes / row_bytes) + 1, kMostChunkRows, end_ - next_});
    if (rows == 0) return std::nullopt;
    arrow::ArrayVector columns;
    if (columns_in_one_ > 1) {
      const auto flat = arrays_[0].take(rows);
      for (const int index : projection_.indices) columns.push_back(column_among(*flat, index, columns_in_one_));
    } else {
      for (Npy& array : arrays_) columns.push_back(nested(array.take(rows), array.row_shape()));
      columns.resize(projection_.indices.size(), columns.empty() ? nullptr : columns[0]);
    }
    next_ += rows;
    return Chunk{batch_of(projection_, rows, std::move(columns)), name_, next_ - rows + 1};
  }

 private:
  std::string name_;
  Projection projection_;
  int64_t next_;
  int64_t end_;
  int64_t columns_in_one_ = 0;
  std::optional<Zip> zip_;
  std::vector<Npy> arrays_;
};

std::vector<Piece> open_npy(TableFile& file, const ReadOptions& options) {
  const Npy array = lone_array(file, 0);
  std::vector<std::string> names = options.column_names;
  const int64_t width = array.row_shape().size() == 1 ? array.row_shape()[0] : 1;
  if (std::ssize(names) != width) std::erase(names, options.optional_column);
  if (std::ssize(names) > 1 && std::ssize(names) != width) {
    throw InputError("{} has {}, for the names {}. Give one name for each.", file.name, counted(width, "column"),
                     quote_list(names));
  }
  file.columns = names.empty() ? std::vector<std::string>{"x"} : names;
  const int64_t step = array.is_by_column() ? array.rows() : (options.piece_bytes / array.row_bytes()) + 1;
  std::vector<Piece> pieces;
  for (int64_t row = 0; row < array.rows(); row += step) {
    const int64_t end = std::min(row + step, array.rows());
    pieces.push_back({.begin = row, .end = end, .first_line = row + 1, .bytes = (end - row) * array.row_bytes()});
  }
  return pieces;
}

std::vector<Piece> open_npz(TableFile& file) {
  const Zip zip(file);
  file.columns = zip.array_names();
  int64_t rows = 0;
  for (int i = 0; i < std::ssize(file.columns); ++i) {
    const int64_t own = zip.array(i, file.columns[i]).rows();
    if (i > 0 && own != rows) {
      throw InputError("{}: {} has {}, and {} has {}. Save arrays of one length together.", file.name,
                       quote(file.columns[0]), counted(rows, "row"), quote(file.columns[i]), with_commas(own));
    }
    rows = own;
  }
  return std::vector<Piece>(rows > 0 ? 1 : 0, {.end = rows, .bytes = file.size});
}

}  // namespace

std::vector<Piece> open_numpy(TableFile& file, const ReadOptions& options) {
  std::vector<Piece> pieces = file.format == Format::Npy ? open_npy(file, options) : open_npz(file);
  file.has_rows = !pieces.empty();
  return pieces;
}

std::unique_ptr<Reader> read_numpy(const TableFile& file, const Piece& piece, Projection projection) {
  return std::make_unique<NumpyReader>(file, piece, std::move(projection));
}

}  // namespace bivy::data
