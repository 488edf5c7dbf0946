// Hive's way of keeping a column in the names of folders.

#include <arrow/array/util.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/util/uri.h>

#include "base/text.h"
#include "data/arrow_status.h"
#include "data/formats/formats.h"
#include "data/text_stream.h"

namespace bivy::data {
namespace {

class PartitionedReader final : public Reader {
 public:
  PartitionedReader(const TableFile& file, Projection projection, std::unique_ptr<Reader> own)
      : values_(file.partitions),
        first_(std::ssize(file.columns) - std::ssize(values_)),
        projection_(std::move(projection)),
        own_(std::move(own)) {}

  std::optional<Chunk> next() override {
    std::optional<Chunk> chunk = own_->next();
    if (!chunk) return chunk;
    arrow::ArrayVector columns;
    for (int next_own = 0; const int index : projection_.indices) {
      columns.push_back(index < first_ ? chunk->batch->column(next_own++)
                                       : check(arrow::MakeArrayFromScalar(arrow::StringScalar(values_[index - first_]),
                                                                          chunk->rows())));
    }
    chunk->batch = batch_of(projection_, chunk->rows(), std::move(columns));
    return chunk;
  }

  Irregularities irregularities() const override { return own_->irregularities(); }

 private:
  std::vector<std::string> values_;
  int64_t first_;
  Projection projection_;
  std::unique_ptr<Reader> own_;
};

}  // namespace

void add_partitions(TableFile& file, std::string_view root) {
  if (!file.name.starts_with(root)) return;
  std::vector<std::string> folders = split(std::string_view(file.name).substr(root.size()), '/');
  folders.pop_back();
  for (const std::string& folder : folders) {
    const size_t equals = folder.find('=');
    if (equals == 0 || equals == std::string::npos) continue;
    const std::string name = as_utf8(arrow::util::UriUnescape(folder.substr(0, equals)));
    const std::string value = as_utf8(arrow::util::UriUnescape(folder.substr(equals + 1)));
    if (ColumnIndex(file).find(name)) continue;
    file.columns.push_back(name);
    file.partitions.push_back(value == "__HIVE_DEFAULT_PARTITION__" ? "" : value);
  }
}

std::unique_ptr<Reader> with_partitions(
    const TableFile& file, Projection projection,
    const std::function<std::unique_ptr<Reader>(const TableFile&, Projection)>& read) {
  if (file.partitions.empty()) return read(file, std::move(projection));
  TableFile bare = file;
  bare.columns.resize(file.columns.size() - file.partitions.size());
  Projection own;
  for (size_t i = 0; i < projection.indices.size(); ++i) {
    if (projection.indices[i] >= std::ssize(bare.columns)) continue;
    own.indices.push_back(projection.indices[i]);
    own.names.push_back(projection.names[i]);
  }
  return std::make_unique<PartitionedReader>(file, std::move(projection), read(bare, std::move(own)));
}

}  // namespace bivy::data
