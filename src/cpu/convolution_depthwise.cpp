// With the weight as [taps, channels], each tap multiplies and adds along the channels, for a stretch of positions.
#include <utility>
#include <vector>

#include "cpu/channel_sums.h"
#include "cpu/convolution.h"
#include "cpu/kernels.h"

namespace bivy::cpu {
namespace {

// Each tap passes over a stretch again, so it should stay in L1.
constexpr int64_t kStretchFloats = 2048;
constexpr int64_t kFewestPositions = 8;

int64_t pixel_at(const Convolution::Axis& axis, int64_t position, int64_t tap) {
  return (position * axis.stride) - axis.before + (tap * axis.dilation);
}

// For each tap, the first position at which it falls inside the input, and the first at which it is past it.
std::vector<std::pair<int64_t, int64_t>> positions_inside(const Convolution::Axis& axis) {
  std::vector<std::pair<int64_t, int64_t>> ranges;
  for (int64_t tap = 0; tap < axis.taps; ++tap) {
    const auto reaching = [&](int64_t pixel) {
      return parts_of(std::max<int64_t>(pixel - pixel_at(axis, 0, tap), 0), axis.stride);
    };
    ranges.emplace_back(reaching(0), reaching(axis.length));
  }
  return ranges;
}

class DepthwiseMethod final : public ConvolutionMethod {
 public:
  DepthwiseMethod(const Convolution& convolution, ThreadPool& pool)
      : c_(convolution),
        pool_(pool),
        rows_(c_.input.shape[0]),
        tasks_(std::min(rows_, task_count(c_.positions * c_.weight.size(), pool))),
        weight_layout_(c_.weight_layout(1, 1, 1, c_.groups)),
        inside_(positions_inside(c_.axes.back())),
        add_products_(add_products_function()) {}

  const_dnnl_memory_desc_t weight_layout() const override { return weight_layout_.get(); }
  size_t scratch_bytes() const override { return (tasks_ - 1) * partial_bytes(); }

  // Each task takes whole rows of the batch. For the weight, each but the first adds up its own in scratch memory.
  void run(float* input, float* weight, float* output, std::byte* scratch) const override {
    const bool makes_weight = c_.node.op == Op::ConvolutionWeight;
    const auto partial = [&](int64_t task) {
      return makes_weight && task > 0 ? reinterpret_cast<float*>(scratch + ((task - 1) * partial_bytes())) : weight;
    };
    pool_.run(tasks_, [&](int64_t task) {
      run_rows(rows_ * task / tasks_, rows_ * (task + 1) / tasks_, input, partial(task), output);
    });
    for (int64_t task = 1; makes_weight && task < tasks_; ++task) {
      std::transform(weight, weight + c_.weight.size(), partial(task), weight, std::plus());
    }
  }

 private:
  size_t partial_bytes() const { return whole_lines(c_.weight.bytes()); }

  void run_rows(int64_t first, int64_t last, float* input, float* weight, float* output) const {
    const Op op = c_.node.op;
    const auto clear = [&](float* data, const View& view) {
      std::fill(data + (view.size() / rows_ * first), data + (view.size() / rows_ * last), 0.F);
    };
    if (op == Op::Convolution) clear(output, c_.output);
    if (op == Op::ConvolutionInput) clear(input, c_.input);
    if (op == Op::ConvolutionWeight) std::fill_n(weight, c_.weight.size(), 0.F);
    const auto [depth, height, width] = c_.axes;
    const int64_t lines = depth.positions * height.positions;
    const int64_t stretch = std::max(kFewestPositions, kStretchFloats / c_.groups);
    for (int64_t line = first * lines; line < last * lines; ++line) {
      for (int64_t start = 0; start < width.positions; start += stretch) {
        for (int64_t tap = 0; tap < depth.taps * height.taps; ++tap) {
          const int64_t z = pixel_at(depth, line % lines / height.positions, tap / height.taps);
          const int64_t y = pixel_at(height, line % height.positions, tap % height.taps);
          if (z < 0 || z >= depth.length || y < 0 || y >= height.length) continue;
          const int64_t input_line = (((line / lines * depth.length) + z) * height.length) + y;
          run_stretch(start, std::min(start + stretch, width.positions),
                      input + (input_line * width.length * c_.groups), weight + (tap * width.taps * c_.groups),
                      output + (line * width.positions * c_.groups));
        }
      }
    }
  }

  // Some positions in one line of the output, with one line each of the input and of the taps.
  void run_stretch(int64_t start, int64_t end, float* input, float* weight, float* output) const {
    const Convolution::Axis& width = c_.axes.back();
    const int64_t channels = c_.groups;
    for (int64_t tap = 0; tap < width.taps; ++tap) {
      const int64_t first = std::max(start, inside_[tap].first);
      const int64_t count = std::min(end, inside_[tap].second) - first;
      if (count <= 0) continue;
      const ChannelRows x{input + (pixel_at(width, first, tap) * channels), width.stride * channels};
      const ChannelRows w{weight + (tap * channels), 0};
      const ChannelRows y{output + (first * channels), channels};
      if (c_.node.op == Op::Convolution) add_products_(y, x, w, count, channels);
      if (c_.node.op == Op::ConvolutionInput) add_products_(x, y, w, count, channels);
      if (c_.node.op == Op::ConvolutionWeight) add_products_(w, x, y, count, channels);
    }
  }

  Convolution c_;
  ThreadPool& pool_;
  int64_t rows_;
  int64_t tasks_;
  onednn::Layout weight_layout_;
  std::vector<std::pair<int64_t, int64_t>> inside_;
  AddProducts add_products_;
};

}  // namespace

std::unique_ptr<ConvolutionMethod> depthwise_method(const Convolution& convolution, ThreadPool& pool) {
  return std::make_unique<DepthwiseMethod>(convolution, pool);
}

}  // namespace bivy::cpu
