#pragma once

#include "features/mismatch.h"
#include "features/read_cell.h"

namespace bivy::features {

/// Some adjacent columns of a row-major tensor.
template <typename T>
struct Strip {
  T* row(int64_t index) const { return start + index * stride; }

  T* start;
  int64_t stride;
};

/// The part of the tensors that one feature fills.
struct Target {
  const data::Chunk& chunk;
  const std::string& column;
  const std::optional<Expectation>& expectation;
  CellCounts& counts;
  Strip<float> values;
  Strip<float> bins;
  Strip<int32_t> ids;
  Strip<int64_t> keys = {};

  Column cells() const { return column_shaped(chunk, column, Column::Shape::Scalars); }
  Column bags() const { return column_of_bags(chunk, column); }
  void note_unseen(const Cell& cell) const {
    if (counts.example.empty()) counts.example = cell.text;
  }
};

}  // namespace bivy::features
