#include "data/table/table_writer.h"

#include <arrow/array/array_nested.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/array/util.h>
#include <arrow/compute/cast.h>
#include <arrow/io/interfaces.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <arrow/table.h>
#include <arrow/util/byte_size.h>
#include <fmt/format.h>
#include <parquet/arrow/writer.h>

#include <numeric>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "data/storage/arrow_status.h"
#include "data/table/cell_text.h"
#include "data/table/table_file.h"

namespace bivy::data {

/// One output format.
class Sink {
 public:
  Sink() = default;
  virtual ~Sink() = default;
  Sink(const Sink&) = delete;
  Sink& operator=(const Sink&) = delete;

  virtual void start(const arrow::Schema& /*schema*/, NewFile& /*file*/) {}
  virtual void write(const arrow::RecordBatch& batch, NewFile& file) = 0;
  virtual void finish(NewFile& /*file*/) {}
  /// How many cells got an apostrophe.
  virtual int64_t guarded_cells() const { return 0; }
};

namespace {

constexpr int64_t kRowGroupBytes = int64_t{64} << 20;
/// Beside its values, roughly.
constexpr int64_t kBytesOfAnArray = 256;

class CsvSink final : public Sink {
 public:
  void start(const arrow::Schema& schema, NewFile& file) override {
    std::string text;
    for (int i = 0; i < schema.num_fields(); ++i) {
      if (i > 0) text += ',';
      guarded_cells_ += append_csv_string(text, schema.field(i)->name()) ? 1 : 0;
    }
    file.write(text + '\n');
  }

  void write(const arrow::RecordBatch& batch, NewFile& file) override {
    const arrow::ArrayVector& columns = batch.columns();
    std::string text;
    for (int64_t row = 0; row < batch.num_rows(); ++row) {
      const size_t start = text.size();
      for (size_t i = 0; i < columns.size(); ++i) {
        if (i > 0) text += ',';
        guarded_cells_ += append_csv(text, *columns[i], row) ? 1 : 0;
      }
      // Readers skip an empty line.
      text += text.size() == start ? "\"\"\n" : "\n";
    }
    file.write(text);
  }

  int64_t guarded_cells() const override { return guarded_cells_; }

 private:
  int64_t guarded_cells_ = 0;
};

class JsonLinesSink final : public Sink {
 public:
  void write(const arrow::RecordBatch& batch, NewFile& file) override {
    const arrow::ArrayVector& columns = batch.columns();
    std::string text;
    for (int64_t row = 0; row < batch.num_rows(); ++row) {
      text += '{';
      for (int i = 0; i < batch.num_columns(); ++i) {
        if (i > 0) text += ',';
        append_json_string(text, batch.column_name(i));
        text += ':';
        append_json(text, *columns[i], row);
      }
      text += "}\n";
    }
    file.write(text);
  }
};

class ParquetSink final : public Sink {
 public:
  void start(const arrow::Schema& schema, NewFile& file) override {
    parquet::WriterProperties::Builder settings;
    settings.compression(arrow::Compression::SNAPPY);
    // Probabilities seldom repeat, and a dictionary for each class would take many times their memory.
    for (const auto& field : schema.fields()) {
      if (arrow::is_floating(field->type()->id())) settings.disable_dictionary(field->name());
    }
    const auto pages = settings.build();
    const auto types = parquet::ArrowWriterProperties::Builder().store_schema()->build();
    schema_ = arrow::schema(schema.fields());
    writer_ = check(parquet::arrow::FileWriter::Open(schema, arrow::default_memory_pool(), file.stream(), pages, types),
                    "write", file.path());
  }

  void write(const arrow::RecordBatch& batch, NewFile& file) override {
    arrow::ArrayVector columns;
    for (int i = 0; i < batch.num_columns(); ++i) columns.push_back(as_in_schema(batch.column(i), i, file));
    waiting_.push_back(arrow::RecordBatch::Make(schema_, batch.num_rows(), std::move(columns)));
    waiting_bytes_ += arrow::util::TotalBufferSize(batch) + (batch.num_columns() * kBytesOfAnArray);
    if (waiting_bytes_ >= kRowGroupBytes) write_row_group(file);
  }

  void finish(NewFile& file) override {
    write_row_group(file);
    check(writer_->Close(), "write", file.path());
  }

 private:
  /// A column at a time. The library's buffered row groups keep an encoder for each, at several times the memory.
  void write_row_group(const NewFile& file) {
    if (waiting_.empty()) return;
    const auto table = check(arrow::Table::FromRecordBatches(schema_, std::exchange(waiting_, {})));
    check(writer_->WriteTable(*table), "write", file.path());
    waiting_bytes_ = 0;
  }

  /// A kept column's type can differ from one input file to the next. The first decides.
  std::shared_ptr<arrow::Array> as_in_schema(std::shared_ptr<arrow::Array> column, int index, const NewFile& file) {
    const arrow::Field& field = *schema_->field(index);
    if (column->type()->Equals(field.type())) return column;
    auto converted = arrow::compute::Cast(*column, field.type());
    if (!converted.ok()) {
      throw InputError("cannot write {}: column {} is {} in one input file and {} in another. Write .csv or .jsonl.",
                       file.path(), quote(field.name()), field.type()->ToString(), column->type()->ToString());
    }
    return *std::move(converted);
  }

  std::shared_ptr<arrow::Schema> schema_;
  std::unique_ptr<parquet::arrow::FileWriter> writer_;
  arrow::RecordBatchVector waiting_;
  int64_t waiting_bytes_ = 0;
};

/// Each batch is an Arrow stream of its own, since the next may have other types.
class PartSink final : public Sink {
 public:
  void write(const arrow::RecordBatch& batch, NewFile& file) override {
    const auto writer = check(arrow::ipc::MakeStreamWriter(file.stream(), batch.schema()), "write", file.path());
    check(writer->WriteRecordBatch(batch), "write", file.path());
    check(writer->Close(), "write", file.path());
  }
};

std::unique_ptr<Sink> sink_for(std::string_view path) {
  const std::string name = folded(path);
  if (name.ends_with(".csv")) return std::make_unique<CsvSink>();
  if (name.ends_with(".jsonl")) return std::make_unique<JsonLinesSink>();
  if (name.ends_with(".parquet")) return std::make_unique<ParquetSink>();
  throw InputError(
      "cannot tell what format to write {} in. End its name in .csv, .parquet or .jsonl, or in a slash for a folder of "
      "parts.",
      path);
}

template <typename T>
std::shared_ptr<arrow::Array> array_of(const std::vector<T>& values) {
  typename arrow::CTypeTraits<T>::BuilderType builder;
  check(builder.AppendValues(values));
  return check(builder.Finish());
}

std::shared_ptr<arrow::Array> array_of(const Tensor& tensor) {
  std::shared_ptr<arrow::Array> array = with_type(tensor.dtype(), [&]<typename T>(T) {
    return array_of(std::vector<T>(tensor.values<T>().begin(), tensor.values<T>().end()));
  });
  for (size_t axis = tensor.shape().size(); axis-- > 1;) {
    const auto type = arrow::fixed_size_list(array->type(), static_cast<int32_t>(tensor.shape()[axis]));
    array = std::make_shared<arrow::FixedSizeListArray>(type, element_count({tensor.shape().data(), axis}), array);
  }
  return array;
}

std::shared_ptr<arrow::Array> lists_of(const Tensor& padded, const std::vector<int32_t>& lengths) {
  std::vector<int32_t> offsets(lengths.size() + 1);
  std::inclusive_scan(lengths.begin(), lengths.end(), offsets.begin() + 1);
  Extents shape(padded.shape().begin() + 1, padded.shape().end());
  shape[0] = offsets.back();
  const Tensor items(padded.dtype(), shape);
  for (int64_t row = 0; row < padded.rows(); ++row) {
    const std::span<std::byte> own = items.slice_rows(offsets[row], lengths[row]).bytes();
    std::copy_n(padded.slice_rows(row, 1).bytes().begin(), own.size(), own.begin());
  }
  return check(arrow::ListArray::FromArrays(*array_of(offsets), *array_of(items)));
}

std::shared_ptr<arrow::Array> array_of(const NewColumn& column) {
  if (column.lengths) return lists_of(std::get<Tensor>(column.values), *column.lengths);
  return std::visit([](const auto& values) { return array_of(values); }, column.values);
}

}  // namespace

TableWriter::TableWriter(std::string_view path)
    : is_parquet_(folded(path).ends_with(".parquet")), sink_(sink_for(path)) {
  file_ = std::make_unique<NewFile>(path);
}

TableWriter::TableWriter(std::string_view path, std::string_view part)
    : is_parquet_(folded(path).ends_with(".parquet")),
      file_(std::make_unique<NewFile>(part)),
      sink_(std::make_unique<PartSink>()) {}

TableWriter::~TableWriter() = default;

void TableWriter::write(const arrow::RecordBatch& batch) {
  if (names_.empty()) {
    std::set<std::string> seen;
    for (const std::string& name : batch.schema()->field_names()) {
      if (seen.insert(name).second) continue;
      throw InputError("{} would have two columns named {}. Leave it out of --keep.", file_->path(), quote(name));
    }
    names_ = batch.schema()->field_names();
    sink_->start(*batch.schema(), *file_);
  }
  BIVY_CHECK(!names_.empty() && batch.schema()->field_names() == names_);
  sink_->write(batch, *file_);
}

void TableWriter::write(const Chunk& chunk, std::span<const std::string> keep, std::span<const NewColumn> added) {
  arrow::FieldVector fields;
  arrow::ArrayVector columns;
  const auto add = [&](const std::string& name, std::shared_ptr<arrow::Array> column) {
    BIVY_CHECK(column->length() == chunk.rows());
    fields.push_back(arrow::field(name, column->type()));
    columns.push_back(std::move(column));
  };
  for (const std::string& name : keep) {
    const auto column = chunk.batch ? chunk.batch->column(chunk.batch->schema()->GetAllFieldIndices(name).at(0))
                                    : check(arrow::MakeEmptyArray(arrow::utf8()));
    // JSON's types may change from one chunk to the next, and those of a Parquet file cannot.
    const bool as_text = !chunk.lines.empty() && !arrow::is_nested(column->type_id()) && is_parquet_;
    add(name, as_text ? check(arrow::compute::Cast(*column, arrow::utf8())) : column);
  }
  for (const NewColumn& column : added) add(column.name, array_of(column));
  write(*arrow::RecordBatch::Make(arrow::schema(std::move(fields)), chunk.rows(), std::move(columns)));
}

void TableWriter::append(std::string_view part) {
  const auto file = open_file(part);
  for (const int64_t size = check(file->GetSize(), "read", part); check(file->Tell(), "read", part) < size;) {
    const auto reader = check(arrow::ipc::RecordBatchStreamReader::Open(file), "read", part);
    while (const auto batch = check(reader->Next(), "read", part)) write(*batch);
  }
}

void TableWriter::finish() {
  BIVY_CHECK(!names_.empty());
  sink_->finish(*file_);
  file_->commit();
}

std::vector<std::string> TableWriter::notes() const {
  if (sink_->guarded_cells() == 0) return {};
  return {
      fmt::format("{}: put an apostrophe before {} that a spreadsheet would run as a formula. Output to .parquet or "
                  ".jsonl leaves text as it is.",
                  file_->path(), counted(sink_->guarded_cells(), "cell"))};
}

}  // namespace bivy::data
