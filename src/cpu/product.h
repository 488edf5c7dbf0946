#pragma once

#include <cstddef>
#include <vector>

#include "cpu/panels.h"

namespace bivy::cpu {

/// 0, step, 2 * step and so on.
std::vector<int64_t> multiples(int64_t count, int64_t step);

/// The length of the fewest even blocks, none longer than `most`, that cover `total`. It is a multiple of `unit`.
int64_t block_length(int64_t total, int64_t most, int64_t unit = 1);

/// A multiplication of any size whose right operand is already packed, in blocks that fit the caches.
void multiply_in_blocks(const PanelKernels& kernels, const Multiplication& whole);

/// One thread's matrix product, which packs its operands a block at a time. The sums do not depend on which rows and
/// columns it is given together.
class Product {
 public:
  /// For operands with these strides and this depth, and no greater counts. In bfloat16 the result may be narrow. Its
  /// sums are then rounded once, when they are complete, and until then may need scratch memory for each column.
  Product(const PanelKernels& kernels, const Operand& left, const Operand& right, int64_t result_stride,
          bool narrow_result);

  /// The right operand as `pack_whole` left it, from the panel of its first column on.
  struct Packed {
    const float* data = nullptr;
    PanelLayout layout{};
  };

  size_t scratch_bytes() const;
  /// Without any data in `packed`, it packs the right operand itself.
  void run(const Operand& left, const Operand& right, const Packed& packed, void* result, std::byte* scratch) const;

  PanelLayout whole_layout(const Operand& right) const;
  /// Packs part `part` of `parts`.
  void pack_whole(const Operand& right, float* packed, int64_t part, int64_t parts) const;

 private:
  enum class Left : uint8_t { InPlace, Rows, Strips };

  Left choose(const Operand& left, int64_t columns) const;
  const float* packed_left(const Operand& block, float* room) const;

  PanelKernels kernels_;
  // The lengths of a block.
  int64_t depth_;
  int64_t rows_;
  int64_t columns_;
  Left left_;
  PanelLayout left_layout_;
  PanelLayout right_layout_;
  std::vector<int64_t> row_at_;
  std::vector<int64_t> depth_at_;
  std::vector<int64_t> result_at_;
  bool narrow_result_;
  // Of a narrow result's unfinished sums, in scratch memory. The stride is 0 if one block finishes them.
  int64_t sum_stride_;
  std::vector<int64_t> sum_at_;
};

}  // namespace bivy::cpu
