#include "features/sequences.h"

#include <arrow/array/array_binary.h>
#include <arrow/compute/cast.h>

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "features/column.h"
#include "features/raw.h"
#include "features/spelling.h"
#include "features/written_list.h"

namespace bivy::features {
namespace {

/// A column's cells as they are written, since a tokenizer may tell spaces and line ends apart. A null is empty.
class WrittenCells {
 public:
  WrittenCells(const data::Chunk& chunk, const std::string& name) {
    const Column column(chunk, name);
    const bool is_bytes = arrow::is_base_binary_like(column.array()->type_id());
    texts_ = arrow::compute::Cast(*column.array(), is_bytes ? arrow::binary() : arrow::utf8()).ValueOr(nullptr);
    if (column.shape() != Column::Shape::Scalars || !texts_) {
      throw InputError("{}: column {} has the type {}, but the model takes text. Convert the column.", chunk.file,
                       quote(name), quote(column.type_name()));
    }
  }

  std::string_view at(int64_t row) const {
    return texts_->IsNull(row) ? "" : static_cast<const arrow::BinaryArray&>(*texts_).GetView(row);
  }

 private:
  std::shared_ptr<arrow::Array> texts_;
};

/// Of a chunk of one row. Nothing if its cell is no list.
std::optional<int64_t> length_of_list(const data::Chunk& row, const Raw& raw) {
  const Column column(row, raw.column);
  if (column.array()->IsNull(0)) return std::nullopt;
  const int64_t item_width = element_count(std::span(raw.shape).subspan(1));
  if (const Extents shape = first_row_shape(row, raw.column); !shape.empty()) return shape[0];
  WrittenList list;
  const WrittenCells cells(row, raw.column);
  return list.parse(trim(cells.at(0))) ? std::optional(std::ssize(list.items) / item_width) : std::nullopt;
}

}  // namespace

SequenceReader::SequenceReader(Raw raw, std::string_view tokenizer) : raw_(std::move(raw)) {
  if (raw_.is_text) tokenizer_.emplace(tokenizer, raw_.shape[0], !raw_.second_column.empty());
}

void SequenceReader::read(const data::Chunk& chunk, TensorMap& tensors) const {
  Extents shape = raw_.shape;
  shape.insert(shape.begin(), chunk.rows());
  const Tensor& padded = tensors[raw_.input] = Tensor(raw_.dtype, shape);
  with_type(raw_.dtype, [&]<typename T>(T) { std::ranges::fill(padded.values<T>(), static_cast<T>(raw_.padding)); });
  const Tensor own(DType::Int32, {chunk.rows()});
  const std::span<int32_t> lengths = own.values<int32_t>();
  if (tokenizer_) {
    read_texts(chunk, padded, lengths);
  } else {
    read_lists(chunk, padded, lengths);
  }

  const std::span<int32_t> shared =
      tensors.emplace(lengths_tensor(raw_.dimension), own).first->second.values<int32_t>();
  if (const auto [mine, theirs] = std::ranges::mismatch(lengths, shared); mine != lengths.end()) {
    throw InputError("{}: column {} has a list of {}, and the one that goes with it has {}. Give both one length.",
                     chunk.place(mine - lengths.begin()), quote(raw_.column), *mine, *theirs);
  }
}

void SequenceReader::read_texts(const data::Chunk& chunk, const Tensor& padded, std::span<int32_t> lengths) const {
  const WrittenCells first(chunk, raw_.column);
  std::optional<WrittenCells> second;
  if (!raw_.second_column.empty()) second.emplace(chunk, raw_.second_column);
  for (int64_t row = 0; row < chunk.rows(); ++row) {
    try {
      lengths[row] = tokenizer_->encode(first.at(row), second ? std::optional(second->at(row)) : std::nullopt,
                                        padded.slice_rows(row, 1).values<int32_t>());
    } catch (const InputError& error) {
      throw InputError("{}, column {}: {} Fix the cell.", chunk.place(row), quote(raw_.column), error.what());
    }
  }
}

// Each row is read as a column of a fixed shape would be, so that the same cells are taken and refused.
void SequenceReader::read_lists(const data::Chunk& chunk, const Tensor& padded, std::span<int32_t> lengths) const {
  Raw fixed = raw_;
  for (int64_t row = 0; row < chunk.rows(); ++row) {
    const data::Chunk one = chunk.slice(row, 1);
    const std::optional<int64_t> length = length_of_list(one, raw_);
    if (!length) {
      throw InputError("{}: column {} holds no list, and the model takes one. Write it as [1, 2, 3], or [] for none.",
                       chunk.place(row), quote(raw_.column));
    }
    if (*length > raw_.shape[0]) {
      throw InputError(
          "{}: column {} holds a list of {}, and the model takes at most {}. Cut it, or import the model with a "
          "greater max_length.",
          chunk.place(row), quote(raw_.column), with_commas(*length), with_commas(raw_.shape[0]));
    }
    lengths[row] = static_cast<int32_t>(fixed.shape[0] = *length);
    if (*length > 0) std::ranges::copy(read_raw(one, fixed).bytes(), padded.slice_rows(row, 1).bytes().begin());
  }
}

}  // namespace bivy::features
