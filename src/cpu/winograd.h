#pragma once

#include <cstdint>

// Winograd's F(4x4, 3x3) and F(2x2, 5x5), after Lavin and Gray (2016). A 6x6 tile of the input and the kernel each
// become 36 points, and the products of those become a 4x4 or 2x2 tile of the output. The weight's gradient runs the
// last two the other way.
namespace bivy::cpu {

inline constexpr int kInputSide = 6;
inline constexpr int64_t kWinogradPoints = int64_t{kInputSide} * kInputSide;

constexpr int64_t output_side(int64_t kernel_side) { return kInputSide + 1 - kernel_side; }

/// Each works on `channels` floats, no fewer than `lanes`, at every pixel and point. Points lie `stride` apart.
struct WinogradTransforms {
  using Spread = void (*)(const float* const* pixels, float* points, int64_t stride, int64_t channels);
  using Gather = void (*)(const float* points, int64_t stride, float* const* pixels, int64_t channels);

  int64_t lanes;
  Spread from_input;
  Spread from_weight;
  Spread from_output;
  Gather to_output;
  Gather to_weight;
};

/// For a side of 3 or 5. With `narrow`, the pixels of the input and the output are bfloat16s, two in each float.
WinogradTransforms winograd_transforms(int64_t kernel_side, bool narrow = false);

}  // namespace bivy::cpu
