// With the weight as [taps, channels], each tap at each position is one multiply-add along the channels.
#include "cpu/convolution.h"
#include "cpu/kernels.h"
#include "cpu/tile.h"

namespace bivy::cpu {
namespace {

class DepthwiseMethod final : public ConvolutionMethod {
 public:
  DepthwiseMethod(const Convolution& convolution, ThreadPool& pool)
      : c_(convolution),
        pool_(pool),
        rows_(c_.input.shape[0]),
        tasks_(std::min(rows_, task_count(c_.positions * c_.weight.size(), pool))),
        weight_layout_(c_.weight_layout(1, 1, 1, c_.groups)),
        multiply_add_(multiply_add_function()) {}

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
    const int64_t channels = c_.groups;
    const int64_t per_row = c_.positions / rows_;
    c_.for_each_tap(first * per_row, last * per_row, [&](int64_t position, int64_t tap, int64_t pixel) {
      float* const x = input + (pixel * channels);
      float* const w = weight + (tap * channels);
      float* const y = output + (position * channels);
      if (op == Op::Convolution) multiply_add_(y, x, w, channels);
      if (op == Op::ConvolutionInput) multiply_add_(x, y, w, channels);
      if (op == Op::ConvolutionWeight) multiply_add_(w, x, y, channels);
    });
  }

  Convolution c_;
  ThreadPool& pool_;
  int64_t rows_;
  int64_t tasks_;
  onednn::Layout weight_layout_;
  MultiplyAdd multiply_add_;
};

}  // namespace

std::unique_ptr<ConvolutionMethod> depthwise_method(const Convolution& convolution, ThreadPool& pool) {
  return std::make_unique<DepthwiseMethod>(convolution, pool);
}

}  // namespace bivy::cpu
