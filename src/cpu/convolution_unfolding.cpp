// Works through the output's positions a chunk at a time. For each group, a chunk has three matrices: its windows
// [positions, taps * channels], the weight [outputs, taps * channels] and the output [positions, outputs].
#include "cpu/convolution.h"
#include "cpu/kernels.h"

namespace bivy::cpu {
namespace {

using onednn::Operation;

// Small enough to stay in the cache, but with rows enough to pay for a pass over the weight. The chunks are even.
int64_t chunk_length(int64_t positions, int64_t floats_per_position) {
  constexpr int64_t kChunkFloats = int64_t{1} << 17;
  constexpr int64_t kLeastPositions = 256;
  const int64_t most = std::max(kLeastPositions, kChunkFloats / floats_per_position);
  const int64_t chunks = (positions + most - 1) / most;
  return (positions + chunks - 1) / chunks;
}

class UnfoldingMethod final : public ConvolutionMethod {
 public:
  UnfoldingMethod(const Convolution& convolution, const onednn::Device& device)
      : c_(convolution),
        pool_(device.pool()),
        channels_(c_.weight.shape[1]),
        outputs_(c_.weight.shape[0] / c_.groups),
        window_(c_.taps * channels_),
        chunk_(chunk_length(c_.positions, c_.groups * (window_ + outputs_))),
        weight_layout_(c_.weight_layout(outputs_ * window_, window_, 1, channels_)),
        product_(multiply(device)),
        outputs_at_(whole_lines(c_.groups * chunk_ * window_ * sizeof(float))),
        product_scratch_at_(outputs_at_ + whole_lines(c_.groups * chunk_ * outputs_ * sizeof(float))) {}

  const_dnnl_memory_desc_t weight_layout() const override { return weight_layout_.get(); }
  size_t scratch_bytes() const override { return product_scratch_at_ + product_.scratch_bytes(); }

  void run(float* input, float* weight, float* output, std::byte* scratch) const override {
    const Op op = c_.node.op;
    if (op == Op::ConvolutionInput) std::fill_n(input, c_.input.size(), 0.F);
    if (op == Op::ConvolutionWeight) std::fill_n(weight, c_.weight.size(), 0.F);
    for (int64_t first = 0; first < c_.positions; first += chunk_) {
      const Chunk chunk{first, std::min(chunk_, c_.positions - first), reinterpret_cast<float*>(scratch),
                        reinterpret_cast<float*>(scratch + outputs_at_)};
      if (op != Op::ConvolutionInput) unfold(chunk, input);
      if (op != Op::Convolution) gather_outputs(chunk, output);
      if (op == Op::Convolution) {
        product_.run({chunk.windows, weight, chunk.outputs}, scratch + product_scratch_at_);
        scatter_outputs(chunk, output);
      } else if (op == Op::ConvolutionInput) {
        product_.run({chunk.outputs, weight, chunk.windows}, scratch + product_scratch_at_);
        fold(chunk, input);
      } else {
        product_.run({chunk.outputs, chunk.windows, weight}, scratch + product_scratch_at_);
      }
    }
  }

 private:
  // The last chunk may count fewer positions than its matrices have rows. The rest are then zero.
  struct Chunk {
    int64_t first, count;
    float* windows;
    float* outputs;
  };

  Operation multiply(const onednn::Device& device) const {
    const auto stack = [&](int64_t rows, int64_t columns, bool transposed = false) {
      return onednn::describe_stack(c_.groups, rows, columns, transposed);
    };
    if (c_.node.op == Op::Convolution) {
      return Operation::matmul(device, stack(chunk_, window_), stack(window_, outputs_, true), stack(chunk_, outputs_));
    }
    if (c_.node.op == Op::ConvolutionInput) {
      return Operation::matmul(device, stack(chunk_, outputs_), stack(outputs_, window_), stack(chunk_, window_));
    }
    return Operation::matmul(device, stack(outputs_, chunk_, true), stack(chunk_, window_), stack(outputs_, window_),
                             /*adds=*/true);
  }

  float* window_at(const Chunk& chunk, int64_t group, int64_t position, int64_t tap) const {
    return chunk.windows + (((group * chunk_) + position - chunk.first) * window_) + (tap * channels_);
  }

  void unfold(const Chunk& chunk, const float* input) const {
    in_parts(pool_, chunk_, c_.groups * window_, [&](int64_t first, int64_t last) {
      for (int64_t group = 0; group < c_.groups; ++group) {
        std::fill_n(window_at(chunk, group, chunk.first + first, 0), (last - first) * window_, 0.F);
      }
      c_.for_each_tap(chunk.first + first, chunk.first + std::min(last, chunk.count),
                      [&](int64_t position, int64_t tap, int64_t pixel) {
                        for (int64_t group = 0; group < c_.groups; ++group) {
                          std::copy_n(input + (((pixel * c_.groups) + group) * channels_), channels_,
                                      window_at(chunk, group, position, tap));
                        }
                      });
    });
  }

  // Windows overlap, so only groups can go to different threads.
  void fold(const Chunk& chunk, float* input) const {
    in_parts(pool_, c_.groups, chunk.count * window_, [&](int64_t first, int64_t last) {
      c_.for_each_tap(chunk.first, chunk.first + chunk.count, [&](int64_t position, int64_t tap, int64_t pixel) {
        for (int64_t group = first; group < last; ++group) {
          float* const total = input + (((pixel * c_.groups) + group) * channels_);
          std::transform(total, total + channels_, window_at(chunk, group, position, tap), total, std::plus());
        }
      });
    });
  }

  // Calls `visit(in the chunk, in the tensor)` with the offsets of each group's outputs at each position.
  template <typename Visit>
  void for_each_output(const Chunk& chunk, const Visit& visit) const {
    in_parts(pool_, chunk.count, c_.groups * outputs_, [&](int64_t first, int64_t last) {
      for (int64_t row = first; row < last; ++row) {
        for (int64_t group = 0; group < c_.groups; ++group) {
          visit(((group * chunk_) + row) * outputs_, (((chunk.first + row) * c_.groups) + group) * outputs_);
        }
      }
    });
  }

  void gather_outputs(const Chunk& chunk, const float* output) const {
    if (chunk.count < chunk_) std::fill_n(chunk.outputs, c_.groups * chunk_ * outputs_, 0.F);
    for_each_output(chunk, [&](int64_t to, int64_t from) { std::copy_n(output + from, outputs_, chunk.outputs + to); });
  }

  void scatter_outputs(const Chunk& chunk, float* output) const {
    for_each_output(chunk, [&](int64_t from, int64_t to) { std::copy_n(chunk.outputs + from, outputs_, output + to); });
  }

  const Convolution& c_;
  ThreadPool& pool_;
  // These three are of one group.
  int64_t channels_;
  int64_t outputs_;
  int64_t window_;
  int64_t chunk_;
  onednn::Layout weight_layout_;
  Operation product_;
  // Scratch holds a chunk's windows, its outputs, and what the product needs.
  size_t outputs_at_;
  size_t product_scratch_at_;
};

}  // namespace

std::unique_ptr<ConvolutionMethod> unfolding_method(const Convolution& convolution, const onednn::Device& device) {
  return std::make_unique<UnfoldingMethod>(convolution, device);
}

}  // namespace bivy::cpu
