#include "cpu/convolution.h"

#include "cpu/kernels.h"

namespace bivy::cpu {
namespace {

using onednn::Operation;

// oneDNN 3.13's own weight gradient was slower than ours but for narrow groups. For a kernel of one tap it gains
// nothing, and with a stride its threads race and now and then give wrong sums.
std::unique_ptr<ConvolutionMethod> best_method(const Convolution& convolution, const onednn::Device& device) {
  constexpr int64_t kWideGroup = 16;
  const bool depthwise = convolution.weight.size() == convolution.groups * convolution.taps;
  const bool narrow = !depthwise && convolution.weight.shape[1] < kWideGroup;
  if (convolution.taps > 1 && (convolution.node.op != Op::ConvolutionWeight || narrow)) {
    if (auto direct = direct_method(convolution, device)) return direct;
  }
  return depthwise ? depthwise_method(convolution, device.pool()) : unfolding_method(convolution, device);
}

// Activations stay channels-last, where they are. The weight passes through scratch memory, in the method's layout.
class ConvolutionKernel final : public Kernel {
 public:
  ConvolutionKernel(const Step& step, const onednn::Device& device)
      : convolution_(step),
        makes_weight_(convolution_.node.op == Op::ConvolutionWeight),
        method_(best_method(convolution_, device)),
        reorder_(reorder_weight(device)),
        weight_bytes_(whole_lines(dnnl_memory_desc_get_size(method_->weight_layout()))) {}

  size_t scratch_bytes() const override {
    return weight_bytes_ + std::max(method_->scratch_bytes(), reorder_.scratch_bytes());
  }

  void run(const Frame& frame) override {
    auto* const weight = reinterpret_cast<float*>(frame.scratch);
    std::byte* const scratch = frame.scratch + weight_bytes_;
    if (!makes_weight_) reorder_.run({frame.data(convolution_.weight), weight}, scratch);
    method_->run(frame.data<float>(convolution_.input), weight, frame.data<float>(convolution_.output), scratch);
    if (makes_weight_) reorder_.run({weight, frame.data(convolution_.weight)}, scratch);
  }

 private:
  Operation reorder_weight(const onednn::Device& device) const {
    const Extents shape = convolution_.weight_shape();
    const onednn::Layout plain = onednn::describe(shape, row_major_strides(shape));
    return makes_weight_ ? Operation::reorder(device, method_->weight_layout(), plain.get())
                         : Operation::reorder(device, plain.get(), method_->weight_layout());
  }

  Convolution convolution_;
  bool makes_weight_;
  std::unique_ptr<ConvolutionMethod> method_;
  Operation reorder_;
  size_t weight_bytes_;
};

}  // namespace

Convolution::Convolution(const Step& step)
    : node(std::get<Node>(step.work)),
      input(node.op == Op::ConvolutionInput ? step.outputs[0] : step.inputs[0]),
      weight(node.op == Op::ConvolutionWeight ? step.outputs[0] : step.inputs[1]),
      output(node.op == Op::Convolution ? step.outputs[0] : step.inputs[node.op == Op::ConvolutionInput ? 0 : 1]),
      groups(node.get<int64_t>("groups")),
      taps(weight.size() / (weight.shape[0] * weight.shape[1])),
      positions(output.size() / output.shape.back()) {
  const size_t count = input.shape.size() - 2;
  for (size_t axis = 0; axis < count; ++axis) {
    axes_.at(axes_.size() - count + axis) = {.length = input.shape[axis + 1],
                                             .positions = output.shape[axis + 1],
                                             .taps = weight.shape[axis + 2],
                                             .stride = node.get<Extents>("strides")[axis],
                                             .dilation = node.get<Extents>("dilations")[axis],
                                             .before = node.get<Extents>("before")[axis]};
  }
}

Convolution::Reach Convolution::Axis::reach(int64_t position) const {
  const int64_t origin = (position * stride) - before;
  const auto taps_below = [&](int64_t place) {
    return std::clamp<int64_t>((place - origin + dilation - 1) / dilation, 0, taps);
  };
  return {origin, taps_below(0), taps_below(length)};
}

Extents Convolution::weight_shape() const {
  Extents shape = weight.shape;
  shape[0] /= groups;
  if (groups > 1) shape.insert(shape.begin(), groups);
  return shape;
}

onednn::Layout Convolution::weight_layout(int64_t group_stride, int64_t output_stride, int64_t channel_stride,
                                          int64_t tap_stride) const {
  Extents strides = row_major_strides(weight.shape);
  for (int64_t& stride : strides) stride *= tap_stride;
  strides[0] = output_stride;
  strides[1] = channel_stride;
  if (groups > 1) strides.insert(strides.begin(), group_stride);
  return onednn::describe(weight_shape(), strides);
}

std::unique_ptr<Kernel> convolution_kernel(const Step& step, const onednn::Device& device) {
  return std::make_unique<ConvolutionKernel>(step, device);
}

}  // namespace bivy::cpu
