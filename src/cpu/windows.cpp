#include "cpu/windows.h"

#include <algorithm>
#include <map>

#include "cpu/kernels.h"
#include "cpu/product.h"

namespace bivy::cpu {
namespace {

// A place that is made, or a tap, and what it adds to the place in the source.
struct Entry {
  int64_t index, shift;
};

struct AxisPhase {
  std::vector<Entry> places;
  std::vector<Entry> taps;
};

// Tap t joins output o to input o * stride + t * dilation - before.
std::vector<AxisPhase> phases_of(const Convolution::Axis& axis, bool backwards) {
  std::map<int64_t, AxisPhase> by_remainder;
  for (int64_t place = 0; place < (backwards ? axis.length : axis.positions); ++place) {
    const int64_t padded = place + axis.before;
    by_remainder[backwards ? padded % axis.stride : 0].places.push_back(
        {place, backwards ? padded / axis.stride : (place * axis.stride) - axis.before});
  }
  for (int64_t tap = 0; tap < axis.taps; ++tap) {
    const int64_t reach = tap * axis.dilation;
    const auto phase = by_remainder.find(backwards ? reach % axis.stride : 0);
    if (phase != by_remainder.end()) phase->second.taps.push_back({tap, backwards ? -(reach / axis.stride) : reach});
  }
  std::vector<AxisPhase> phases;
  phases.reserve(by_remainder.size());
  for (auto& [remainder, phase] : by_remainder) phases.push_back(std::move(phase));
  return phases;
}

std::vector<AxisPhase> phases_by_tap(const Convolution::Axis& axis, bool backwards) {
  std::vector<AxisPhase> phases;
  for (int64_t tap = 0; tap < axis.taps; ++tap) {
    AxisPhase phase{.taps = {{tap, 0}}};
    for (int64_t output = 0; output < axis.positions; ++output) {
      const int64_t input = (output * axis.stride) + (tap * axis.dilation) - axis.before;
      if (input >= 0 && input < axis.length)
        phase.places.push_back(backwards ? Entry{input, output} : Entry{output, input});
    }
    if (!phase.places.empty()) phases.push_back(std::move(phase));
  }
  return phases;
}

bool pays_by_tap(const Convolution& c) {
  // Loading and storing a tap's sums, or packing for it, takes about as long as multiplying this many channels.
  constexpr double kTapCost = 16;
  const bool backwards = c.node.op == Op::ConvolutionInput;
  const auto pairs_in = [](const std::vector<AxisPhase>& phases) {
    size_t pairs = 0;
    for (const AxisPhase& phase : phases) pairs += phase.places.size() * phase.taps.size();
    return static_cast<double>(pairs);
  };
  double whole = 1;
  double real = 1;
  for (const Convolution::Axis& axis : c.axes) {
    whole *= pairs_in(phases_of(axis, backwards));
    real *= pairs_in(phases_by_tap(axis, backwards));
  }
  const auto channels = static_cast<double>(backwards ? c.weight.shape[0] / c.groups : c.weight.shape[1]);
  return real * (channels + kTapCost) < 0.9 * whole * channels;
}

// Gives each entry of `outer` all of `inner`, as the digits of two numbers with these bases.
std::vector<Entry> nested(const std::vector<Entry>& outer, const std::vector<Entry>& inner, const Entry& bases) {
  std::vector<Entry> all;
  all.reserve(outer.size() * inner.size());
  for (const Entry& a : outer) {
    for (const Entry& b : inner) all.push_back({(a.index * bases.index) + b.index, (a.shift * bases.shift) + b.shift});
  }
  return all;
}

}  // namespace

// NOLINTNEXTLINE(readability-function-cognitive-complexity): a loop for each axis
Windows::Windows(const Convolution& convolution, int64_t threads, const PanelKernels& kernels)
    : kernels_(kernels),
      source_(convolution.node.op == Op::ConvolutionInput ? convolution.output : convolution.input),
      by_tap_(pays_by_tap(convolution)),
      images_(convolution.input.shape[0]) {
  constexpr int64_t kEnoughRows = 256;
  const bool backwards = convolution.node.op == Op::ConvolutionInput;
  const int64_t made_channels = (backwards ? convolution.input : convolution.output).shape.back();
  words_ = kernels.words_in(source_.shape.back());
  bunch_ = block_length(images_,
                        std::min(parts_of(kEnoughRows, convolution.positions / images_), parts_of(images_, threads)));

  std::vector<AxisPhase> joint(1, {.taps = {{0, 0}}});
  for (int64_t image = 0; image < bunch_; ++image) joint[0].places.push_back({image, image});
  int64_t origin = 0;
  for (size_t i = 0; i < lengths_.size(); ++i) {
    const Convolution::Axis& axis = convolution.axes.at(i);
    const std::vector<AxisPhase> own = (by_tap_ ? phases_by_tap : phases_of)(axis, backwards);
    int64_t end = lengths_.at(i) = backwards ? axis.positions : axis.length;
    for (const AxisPhase& phase : own) {
      for (const Entry& tap : phase.taps) {
        before_.at(i) = std::max(before_.at(i), -(phase.places.front().shift + tap.shift));
        end = std::max(end, phase.places.back().shift + tap.shift + 1);
      }
    }
    padded_.at(i) = before_.at(i) + end;
    origin = (origin * padded_.at(i)) + before_.at(i);
    std::vector<AxisPhase> next;
    for (const AxisPhase& outer : joint) {
      for (const AxisPhase& inner : own) {
        next.push_back({nested(outer.places, inner.places, {backwards ? axis.length : axis.positions, padded_.at(i)}),
                        nested(outer.taps, inner.taps, {axis.taps, padded_.at(i)})});
      }
    }
    joint = std::move(next);
  }
  for (const auto& [places, taps] : joint) {
    Phase& phase = phases_.emplace_back();
    for (const Entry& place : places) {
      phase.row_at.push_back(taps.empty() ? 0 : (origin + place.shift) * words_);
      phase.result_at.push_back(place.index * made_channels);
    }
    for (const Entry& tap : taps) {
      phase.taps.push_back(tap.index);
      for (int64_t c = 0; c < words_ / convolution.groups; ++c) phase.depth_at.push_back((tap.shift * words_) + c);
    }
  }
}

int64_t Windows::bunches() const { return parts_of(images_, bunch_); }

int64_t Windows::images_in(int64_t bunch) const { return std::min(bunch_, images_ - first_image(bunch)); }

int64_t Windows::rows_in(int64_t bunch, const Phase& phase) const {
  return std::ssize(phase.row_at) / bunch_ * images_in(bunch);
}

size_t Windows::room_bytes() const {
  return reads_in_place() ? 0 : whole_lines(bunch_ * element_count(padded_) * words_ * sizeof(float));
}

void Windows::clear(std::byte* room) const { std::fill_n(room, room_bytes(), std::byte{0}); }

const float* Windows::padded(const Frame& frame, int64_t bunch, std::byte* room) const {
  const int64_t line = lengths_[2] * source_.shape.back();
  const Operand lines{frame.data<float>(source_), source_.size() / line, line, line, 1, source_.narrow};
  int64_t next = first_image(bunch) * lengths_[0] * lengths_[1];
  if (reads_in_place()) return lines.part(next, 1, 0, line).data;
  auto* const to = reinterpret_cast<float*>(room);
  for (int64_t image = 0; image < images_in(bunch); ++image) {
    for (int64_t z = 0; z < lengths_[0]; ++z, next += lengths_[1]) {
      const int64_t first_line = (((image * padded_[0]) + before_[0] + z) * padded_[1]) + before_[1];
      kernels_.pack_rows(lines.part(next, lengths_[1], 0, line),
                         to + (((first_line * padded_[2]) + before_[2]) * words_), padded_[2] * words_);
    }
  }
  return to;
}

}  // namespace bivy::cpu
