#pragma once

#include <optional>

#include "data/table/chunk.h"
#include "features/preprocessing.h"
#include "features/tokenizer.h"

namespace bivy::features {

/// Reads a column whose rows differ in length: lists of numbers, or text as its tokens.
class SequenceReader {
 public:
  /// `tokenizer` is the preprocessing's.
  SequenceReader(Raw raw, std::string_view tokenizer);

  const Raw& raw() const { return raw_; }

  /// Adds the padded rows and their lengths to `tensors`. Any lengths that are there already must be the same.
  void read(const data::Chunk& chunk, TensorMap& tensors) const;

 private:
  void read_texts(const data::Chunk& chunk, const Tensor& padded, std::span<int32_t> lengths) const;
  void read_lists(const data::Chunk& chunk, const Tensor& padded, std::span<int32_t> lengths) const;

  Raw raw_;
  std::optional<Tokenizer> tokenizer_;
};

}  // namespace bivy::features
