#include "cpu/product.h"

#include <algorithm>

#include "cpu/kernels.h"

namespace bivy::cpu {
namespace {

// A strip of the left operand stays in L1, and a block of the right in half of a small L2.
constexpr int64_t kMostWords = 400;
constexpr int64_t kRightWords = int64_t{60} << 10;
constexpr int64_t kMostRows = 1024;
constexpr int64_t kPageFloats = 1024;

int64_t column_block(const PanelKernels& kernels, int64_t columns, int64_t words) {
  return block_length(columns, kRightWords / std::max<int64_t>(words, 1), kernels.widest_panel);
}

}  // namespace

std::vector<int64_t> multiples(int64_t count, int64_t step) {
  std::vector<int64_t> table(count);
  for (int64_t i = 0; i < count; ++i) table[i] = i * step;
  return table;
}

int64_t block_length(int64_t total, int64_t most, int64_t unit) {
  return std::max(unit, parts_of(parts_of(total, std::max<int64_t>(parts_of(total, most), 1)), unit) * unit);
}

void multiply_in_blocks(const PanelKernels& kernels, const Multiplication& whole) {
  const int64_t rows = block_length(whole.rows, kMostRows, kStripRows);
  const int64_t depth = block_length(whole.depth, kMostWords, kDepthRun);
  const int64_t columns = column_block(kernels, whole.columns, depth);
  Multiplication block = whole;
  for (int64_t i = 0; i < whole.rows; i += rows) {
    block.rows = std::min(rows, whole.rows - i);
    block.row_at = whole.row_at + i;
    block.result_at = whole.result_at + i;
    for (int64_t k = 0; k == 0 || k < whole.depth; k += depth) {
      block.depth = std::min(depth, whole.depth - k);
      block.depth_at = whole.depth_at + k;
      block.adds = whole.adds || k > 0;
      for (int64_t j = 0; j < whole.columns; j += columns) {
        block.columns = std::min(columns, whole.columns - j);
        block.right = whole.right + whole.panels.words(j) + (k * whole.panels.pitch);
        block.result = whole.result + j;
        kernels.multiply(block);
      }
    }
  }
}

Product::Product(const PanelKernels& kernels, const Operand& left, const Operand& right, int64_t result_stride,
                 bool narrow_result)
    : kernels_(kernels),
      depth_(block_length(left.depth, kMostWords * kernels.floats_per_word, 2 * kDepthRun)),
      rows_(block_length(left.count, kMostRows, kStripRows)),
      columns_(column_block(kernels, right.count, kernels.words_in(depth_))),
      left_(choose(left, right.count)),
      right_layout_(kernels.layout(right.count, kernels.words_in(depth_))),
      result_at_(multiples(rows_, result_stride)),
      narrow_result_(narrow_result),
      sum_stride_(narrow_result && left.depth > depth_ ? right.count : 0),
      sum_at_(multiples(narrow_result ? rows_ : 0, sum_stride_)) {
  const int64_t words = kernels.words_in(depth_);
  if (left_ == Left::InPlace) {
    row_at_ = multiples(rows_, left.is_paired() ? left.words().count_stride : left.count_stride);
    depth_at_ = multiples(words, left.depth_stride);
    return;
  }
  const int64_t pitch = left_ == Left::Rows ? 1 : kStripRows;
  left_layout_ = {pitch, pitch, (words * pitch) + 16};
  for (int64_t i = 0; i < rows_; ++i) {
    row_at_.push_back((i / left_layout_.width * left_layout_.step) + (i % left_layout_.width));
  }
  depth_at_ = multiples(words, pitch);
}

// Packing pays only if each element is then used many times, or if the strip would not stay in L1 as it lies.
Product::Left Product::choose(const Operand& left, int64_t columns) const {
  const bool must = kernels_.floats_per_word > 1 && !left.is_paired();
  if (left.depth_stride == 1) {
    return must || (left.count_stride % kPageFloats == 0 && columns >= 128) ? Left::Rows : Left::InPlace;
  }
  return must || columns > kernels_.widest_panel ? Left::Strips : Left::InPlace;
}

size_t Product::scratch_bytes() const {
  const int64_t left_words = left_ == Left::InPlace ? 0 : left_layout_.words(rows_);
  return whole_lines(((rows_ * sum_stride_) + right_layout_.words(columns_) + left_words) * sizeof(float));
}

const float* Product::packed_left(const Operand& block, float* room) const {
  if (left_ == Left::InPlace) return block.data;
  left_ == Left::Rows ? kernels_.pack_rows(block, room, left_layout_.step) : kernels_.pack(block, room, left_layout_);
  return room;
}

void Product::run(const Operand& left, const Operand& right, const Packed& packed, void* result,
                  std::byte* scratch) const {
  auto* const right_room = reinterpret_cast<float*>(scratch);
  float* const sums = right_room + right_layout_.words(columns_);
  float* const left_room = sums + (rows_ * sum_stride_);
  Multiplication m{.row_at = row_at_.data(),
                   .depth_at = depth_at_.data(),
                   .right = right_room,
                   .panels = packed.data == nullptr ? right_layout_ : packed.layout,
                   .result_at = (narrow_result_ ? sum_at_ : result_at_).data(),
                   .run_step = depth_at_[1],
                   .prefetches = true,
                   .rounded_at = result_at_.data()};
  const auto aim_at = [&](int64_t row, int64_t column, bool is_last_block) {
    const int64_t at = (row * result_at_[1]) + column;
    if (!narrow_result_) {
      m.result = static_cast<float*>(result) + at;
      return;
    }
    m.result = sums + std::min(column, sum_stride_);
    m.rounded = is_last_block ? static_cast<BFloat16*>(result) + at : nullptr;
  };
  for (int64_t i = 0; i < left.count; i += rows_) {
    m.rows = std::min(rows_, left.count - i);
    for (int64_t k = 0; k < left.depth; k += depth_) {
      const int64_t depth = std::min(depth_, left.depth - k);
      m.depth = kernels_.words_in(depth);
      m.adds = k > 0;
      m.left = packed_left(left.part(i, m.rows, k, depth), left_room);
      for (int64_t j = 0; j < right.count; j += columns_) {
        m.columns = std::min(columns_, right.count - j);
        if (packed.data == nullptr) {
          kernels_.pack(right.part(j, m.columns, k, depth), right_room, right_layout_);
        } else {
          m.right = packed.data + m.panels.words(j) + (kernels_.words_in(k) * m.panels.pitch);
        }
        aim_at(i, j, k + depth == left.depth);
        kernels_.multiply(m);
      }
    }
  }
}

PanelLayout Product::whole_layout(const Operand& right) const {
  return kernels_.layout(right.count, kernels_.words_in(right.depth));
}

void Product::pack_whole(const Operand& right, float* packed, int64_t part, int64_t parts) const {
  const PanelLayout layout = whole_layout(right);
  const int64_t panels = parts_of(right.count, layout.width);
  const int64_t first = panels * part / parts * layout.width;
  const int64_t last = std::min(right.count, panels * (part + 1) / parts * layout.width);
  if (first < last)
    kernels_.pack(right.part(first, last - first, 0, right.depth), packed + layout.words(first), layout);
}

}  // namespace bivy::cpu
