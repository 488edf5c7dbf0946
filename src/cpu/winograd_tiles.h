#pragma once

#include "cpu/convolution.h"
#include "cpu/kernels.h"
#include "cpu/product.h"
#include "cpu/winograd.h"

// What Winograd's kernels share. At each of the 36 points they have three matrices: the source [tiles, channels], the
// weight [channels, outputs] and the result [tiles, outputs].
namespace bivy::cpu {

/// Where each element of a tile, or each tap of a kernel, lies.
using Square = std::array<float*, kWinogradPoints>;

// An odd number of cache lines, so that the points fall in different sets.
constexpr int64_t point_stride(int64_t floats) { return (parts_of(floats, 16) | 1) * 16; }

// A tensor [images, height, width, channels], whose first tile begins `above` and `beside` its corner.
struct Images {
  Images(const View& of, int64_t kernel_side, int64_t side_of_a_tile, int64_t rows_above, int64_t columns_beside)
      : view(of),
        transforms(winograd_transforms(kernel_side, of.narrow)),
        height(of.shape[1]),
        width(of.shape[2]),
        channels(of.shape[3]),
        side(side_of_a_tile),
        above(rows_above),
        beside(columns_beside) {}

  /// The room that so many of its elements take.
  int64_t in_floats(int64_t elements) const { return cpu::in_floats(elements, view.narrow); }

  const View& view;
  WinogradTransforms transforms;
  int64_t height, width, channels, side, above, beside;
};

// All tiles of a tensor, transformed, as [slabs, points, tiles, width].
struct Slabs {
  Slabs(int64_t all_channels, int64_t slab_width, int64_t tiles)
      : channels(all_channels), width(slab_width), stride(point_stride(tiles * width)) {}

  int64_t count() const { return parts_of(channels, width); }
  int64_t channels_in(int64_t slab) const { return std::min(width, channels - (slab * width)); }
  int64_t at(int64_t slab, int64_t point) const { return ((slab * kWinogradPoints) + point) * stride; }
  int64_t floats() const { return at(count(), 0); }

  int64_t channels, width, stride;
};

template <typename Interface>
class WinogradBase : public Interface {
 public:
  WinogradBase(const Step& step, ThreadPool& pool)
      : c(step),
        transforms(winograd_transforms(c.axes[1].taps)),
        backwards(step.is(Op::ConvolutionInput)),
        source(backwards ? c.output : c.input, c.axes[1].taps, kInputSide, padding(c.axes[1]), padding(c.axes[2])),
        result(backwards ? c.input : c.output, c.axes[1].taps, output_side(c.axes[1].taps), 0, 0),
        threads(pool),
        images_(c.input.shape[0]),
        down_(parts_of(result.height, result.side)),
        across_(parts_of(result.width, result.side)),
        zeros_(std::max(source.channels, result.channels)) {}

  int64_t tiles() const { return images_ * down_ * across_; }

  // It is then better to keep all the tiles, transformed, and to go through the weight once.
  bool weight_outweighs_tiles() const {
    constexpr int64_t kLargePoint = int64_t{128} * 128;
    const bool in_vectors = source.channels % transforms.lanes == 0 && result.channels % transforms.lanes == 0;
    return in_vectors && source.channels * result.channels >= kLargePoint &&
           tiles() <= std::max(source.channels, result.channels);
  }

 protected:
  // Calls `visit(i, pixels)` for `count` tiles from `first` on. What lies outside the image is `outside`.
  template <typename Visit>
  void for_each_tile(const Frame& frame, const Images& in, float* outside, int64_t first, int64_t count,
                     const Visit& visit) const {
    if (in.side == kInputSide) return for_each_tile_of<kInputSide>(frame, in, outside, first, count, visit);
    if (in.side == 4) return for_each_tile_of<4>(frame, in, outside, first, count, visit);
    return for_each_tile_of<2>(frame, in, outside, first, count, visit);
  }

  void spread(const Frame& frame, const Images& in, int64_t first, int64_t count, float* points, int64_t stride) {
    const WinogradTransforms::Spread rule = rule_for(in);
    for_each_tile(frame, in, zeros_.data(), first, count, [&](int64_t i, const Square& pixels) {
      rule(pixels.data(), points + (i * in.channels), stride, in.channels);
    });
  }

  void spread_all(const Frame& frame, const Images& in, const Slabs& slabs, float* points) {
    const WinogradTransforms::Spread rule = rule_for(in);
    in_parts(threads, tiles(), kWinogradPoints * in.channels, [&](int64_t first, int64_t last) {
      const FlushSubnormals flush;
      for_each_tile(frame, in, zeros_.data(), first, last - first, [&](int64_t i, const Square& pixels) {
        for (int64_t slab = 0; slab < slabs.count(); ++slab) {
          rule(shifted(in, pixels, slab * slabs.width).data(), points + slabs.at(slab, 0) + ((first + i) * slabs.width),
               slabs.stride, slabs.channels_in(slab));
        }
      });
    });
  }

  static Square shifted(const Images& in, Square pixels, int64_t channels) {
    for (float*& pixel : std::span(pixels).first(in.side * in.side)) pixel += in.in_floats(channels);
    return pixels;
  }

  // One channel's sums at each point become [taps, outputs].
  void to_taps(const float* sums, int64_t stride, int64_t outputs, float* to) const {
    Square taps{};
    for (int64_t tap = 0; tap < c.taps; ++tap) taps.at(tap) = to + (tap * outputs);
    transforms.to_weight(sums, stride, taps.data(), outputs);
  }

  // The products leave memory idle. So each point fetches its share of about where `count` tiles from `first` on lie.
  void prefetch(const Frame& frame, const Images& in, int64_t first, int64_t count, int64_t point) const {
    const int64_t per_tile = in.in_floats(in.height * in.width * in.channels) / (down_ * across_);
    const int64_t share = count * per_tile / kWinogradPoints;
    const int64_t start = (first * per_tile) + (point * share);
    const float* const data = frame.data<float>(in.view);
    for (int64_t at = start; at < std::min(start + share, per_tile * tiles()); at += 16)
      __builtin_prefetch(data + at, 0, 2);
  }

  int64_t tiles_across() const { return across_; }

  // As many as fit the cache, but enough to pay for a pass over the weight.
  int64_t tiles_in_a_block(int64_t least, int64_t tasks) const {
    constexpr int64_t kBlockFloats = int64_t{48} << 10;
    const int64_t fitting = kBlockFloats / (kWinogradPoints * (source.channels + result.channels));
    return block_length(parts_of(tiles(), tasks), std::max(least, fitting), kStripRows);
  }

  PanelKernels kernels = panel_kernels(Precision::Float32);
  Convolution c;
  WinogradTransforms transforms;
  bool backwards;
  Images source;
  Images result;
  ThreadPool& threads;

 private:
  int64_t padding(const Convolution::Axis& axis) const { return backwards ? axis.taps - 1 - axis.before : axis.before; }

  static WinogradTransforms::Spread rule_for(const Images& in) {
    return in.side == kInputSide ? in.transforms.from_input : in.transforms.from_output;
  }

  template <int kSide, typename Visit>
  // NOLINTNEXTLINE(readability-non-const-parameter): some visitors write to it
  void for_each_tile_of(const Frame& frame, const Images& in, float* outside, int64_t first, int64_t count,
                        const Visit& visit) const {
    const int64_t pixel_floats = in.in_floats(in.channels);
    int64_t column = first % across_;
    int64_t row = first / across_ % down_;
    float* image = frame.data<float>(in.view) + (first / across_ / down_ * in.height * in.width * pixel_floats);
    Square pixels{};
    for (int64_t i = 0; i < count; ++i) {
      const int64_t top = (row * result.side) - in.above;
      const int64_t left = (column * result.side) - in.beside;
      const int64_t first_x = std::max<int64_t>(-left, 0);
      for (int64_t y = 0; y < kSide; ++y) {
        const int64_t end_x = top + y >= 0 && top + y < in.height ? in.width - left : 0;
        const int64_t line = (((top + y) * in.width) + left) * pixel_floats;
        for (int64_t x = 0; x < kSide; ++x) {
          pixels[(y * kSide) + x] = x >= first_x && x < end_x ? image + line + (x * pixel_floats) : outside;
        }
      }
      visit(i, pixels);
      if (++column < across_) continue;
      column = 0;
      if (++row < down_) continue;
      row = 0;
      image += in.height * in.width * pixel_floats;
    }
  }

  int64_t images_;
  int64_t down_;
  int64_t across_;
  std::vector<float> zeros_;
};

}  // namespace bivy::cpu
