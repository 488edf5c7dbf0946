#pragma once

#include <array>
#include <vector>

#include "cpu/convolution.h"
#include "cpu/panels.h"

namespace bivy::cpu {

/// A convolution as tables of offsets: each pixel that it makes is a sum over a window of a source tensor. The source
/// is the input, or for the input's gradient the output. Images are taken a few at a time, with their padding.
/// Where many taps would fall in the padding, as in small images, it goes by tap: each is a phase, of the pixels that
/// it joins to real ones, and the phases add up.
class Windows {
 public:
  /// Pixels whose windows have the same taps. The input's gradient has one for each remainder of the strides.
  struct Phase {
    /// For each pixel of a bunch of images, where its window begins in the padded source and where its channels go.
    std::vector<int64_t> row_at;
    std::vector<int64_t> result_at;
    std::vector<int64_t> taps;
    /// For each of the taps and then each word of a group, how far into the window it lies.
    std::vector<int64_t> depth_at;
  };

  /// The source is packed into the words of `kernels`, of which a group's channels must fill a whole number.
  Windows(const Convolution& convolution, int64_t threads, const PanelKernels& kernels);

  const std::vector<Phase>& phases() const { return phases_; }
  bool goes_by_tap() const { return by_tap_; }
  int64_t bunches() const;
  int64_t first_image(int64_t bunch) const { return bunch * bunch_; }
  int64_t images_in(int64_t bunch) const;
  /// How many of a phase's rows the bunch has.
  int64_t rows_in(int64_t bunch, const Phase& phase) const;

  /// The room that `padded` needs, which `clear` must have zeroed.
  size_t room_bytes() const;
  void clear(std::byte* room) const;
  /// A bunch of the source's images, where they lie if they need no padding or packing.
  const float* padded(const Frame& frame, int64_t bunch, std::byte* room) const;

 private:
  bool reads_in_place() const { return padded_ == lengths_ && kernels_.floats_per_word == (source_.narrow ? 2 : 1); }

  PanelKernels kernels_;
  const View& source_;
  bool by_tap_;
  int64_t images_;
  int64_t bunch_;
  int64_t words_;  // in a pixel of the source
  // For each axis of the source.
  std::array<int64_t, 3> lengths_{};
  std::array<int64_t, 3> before_{};
  std::array<int64_t, 3> padded_{};
  std::vector<Phase> phases_;
};

}  // namespace bivy::cpu
