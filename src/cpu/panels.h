#pragma once

#include <cstdint>
#include <span>

#include "base/bfloat16.h"
#include "cpu/backend.h"
#include "cpu/narrow.h"

// The innermost work of every matrix product and convolution. The right operand is first packed into panels, a few
// vectors wide, which then stream from the cache past a few rows of the left while the sums stay in registers.
// In bfloat16 a packed word holds two neighbours along the depth, and depths below count words.
namespace bivy::cpu {

/// The rows and the depths that are multiplied at a time.
inline constexpr int64_t kStripRows = 6;
inline constexpr int64_t kDepthRun = 4;

/// Where a matrix lies, in floats. Its `count` rows or columns each run along the `depth` that a product sums over.
struct Operand {
  const float* data = nullptr;
  int64_t count = 0;
  int64_t depth = 0;
  int64_t count_stride = 0;
  int64_t depth_stride = 0;
  /// It holds bfloat16s, which its strides count. One stride is then 1. The other is even, as is where any part begins,
  /// and the depth if that has the stride of 1.
  bool narrow = false;

  Operand part(int64_t first, int64_t length, int64_t first_depth, int64_t depth_length) const {
    const int64_t offset = (first * count_stride) + (first_depth * depth_stride);
    return {data + in_floats(offset, narrow), length, depth_length, count_stride, depth_stride, narrow};
  }

  /// Whether it lies in packed words already.
  bool is_paired() const { return narrow && depth_stride == 1; }
  Operand words() const { return {data, count, depth / 2, count_stride / 2, 1}; }
};

/// Word k of column j lies at `j / width * step + k * pitch + j % width`.
struct PanelLayout {
  int64_t width = 0;
  int64_t pitch = 0;
  int64_t step = 0;

  int64_t words(int64_t columns) const { return (columns + width - 1) / width * step; }
};

/// result[result_at[i] + j] is set to, or gains, the sum over k of left[row_at[i] + depth_at[k]] * right(k, j).
/// Tables in place of strides let the rows be a convolution's windows.
struct Multiplication {
  const float* left = nullptr;
  const int64_t* row_at = nullptr;
  const int64_t* depth_at = nullptr;
  /// It is read in whole vectors, and so past the last column.
  const float* right = nullptr;
  PanelLayout panels;
  float* result = nullptr;
  const int64_t* result_at = nullptr;
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
  /// If not 0, `depth_at` rises by this much within each run of kDepthRun.
  int64_t run_step = 0;
  bool adds = false;
  /// The left operand and the result are not in the cache.
  bool prefetches = false;
  /// In bfloat16 only. If it is set, the sums go to rounded[rounded_at[i] + j], and `result` is at most added to them.
  BFloat16* rounded = nullptr;
  const int64_t* rounded_at = nullptr;
};

/// For one precision, in the best instruction set that this CPU has.
struct PanelKernels {
  int64_t lanes;
  int64_t widest_panel;
  int64_t floats_per_word;
  /// A pitch that is no multiple of the lanes needs 8 spare words after each panel. In float32, a narrow operand must
  /// have a count stride of 1.
  void (*pack)(const Operand& from, float* to, const PanelLayout& layout);
  /// Packs an operand whose depth stride is 1 row by row, `pitch` words apart.
  void (*pack_rows)(const Operand& from, float* to, int64_t pitch);
  /// Packs a panel for each tap of a convolution's weight, reading the weight once. `from` is the first tap, of whole
  /// words, and the others follow it element by element. A tap whose panel is null is left out.
  void (*pack_taps)(const Operand& from, std::span<float* const> panels, int64_t pitch);
  void (*multiply)(const Multiplication& work);

  int64_t words_in(int64_t depth) const { return (depth + floats_per_word - 1) / floats_per_word; }
  /// For a right operand.
  PanelLayout layout(int64_t columns, int64_t words) const {
    const int64_t pitch = columns < widest_panel ? (columns + lanes - 1) / lanes * lanes : widest_panel;
    return {pitch, pitch, pitch * words};
  }
};

PanelKernels panel_kernels(Precision precision);
/// Whether those for bfloat16 use its own instructions. On x86 that means AMD's: Intel's speed is in AMX.
bool has_bfloat16_vectors();

/// to[k * pitch + j] = from(j, k)
void transpose(const Operand& from, float* to, int64_t pitch);
/// Writes the first bfloat16 word of each column, where the count stride is 1.
void pair_floats(const Operand& from, float* to);

}  // namespace bivy::cpu
