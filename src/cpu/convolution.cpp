// The three convolutions of graph/primitives/convolution.cpp. Activations stay channels-last, where they are. The
// weight passes through scratch memory, in whatever layout oneDNN works fastest on.
#include "cpu/kernels.h"
#include "cpu/onednn.h"

namespace bivy::cpu {
namespace {

using onednn::Operation;
using Layout = onednn::Owned<dnnl_memory_desc>;

// oneDNN lists the channels second, wherever they lie.
Layout describe_activations(const View& view) {
  Extents shape = view.shape;
  Extents strides = row_major_strides(shape);
  std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  std::rotate(strides.begin() + 1, strides.end() - 1, strides.end());
  return onednn::describe(shape, strides);
}

// The step's tensors by their part in the forward convolution.
struct Parts {
  explicit Parts(const Step& step)
      : node(std::get<Node>(step.work)),
        input(node.op == Op::ConvolutionInput ? step.outputs[0] : step.inputs[0]),
        weight(node.op == Op::ConvolutionWeight ? step.outputs[0] : step.inputs[1]),
        output(node.op == Op::Convolution ? step.outputs[0] : step.inputs[node.op == Op::ConvolutionInput ? 0 : 1]) {}

  // Groups get an axis of their own.
  Extents weight_shape() const {
    Extents shape = weight.shape;
    if (const int64_t groups = node.get<int64_t>("groups"); groups > 1) {
      shape[0] /= groups;
      shape.insert(shape.begin(), groups);
    }
    return shape;
  }

  const Node& node;
  const View& input;
  const View& weight;
  const View& output;
};

// Its arguments are the input, the weight and the output.
Operation convolve(const Parts& parts, const onednn::Device& device) {
  const Node& node = parts.node;
  const Layout input = describe_activations(parts.input);
  const Layout weight = onednn::describe_freely(parts.weight_shape());
  const Layout output = describe_activations(parts.output);
  Extents gaps = node.get<Extents>("dilations");
  for (int64_t& gap : gaps) --gap;
  const int64_t* const strides = node.get<Extents>("strides").data();
  const int64_t* const before = node.get<Extents>("before").data();
  const int64_t* const after = node.get<Extents>("after").data();

  auto forward =
      device.choose(dnnl_convolution_forward_primitive_desc_create, dnnl_forward_training, dnnl_convolution_direct,
                    input.get(), weight.get(), nullptr, output.get(), strides, gaps.data(), before, after);
  if (node.op == Op::Convolution) return {device, std::move(forward), {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST}};
  if (node.op == Op::ConvolutionInput) {
    return {device,
            device.choose(dnnl_convolution_backward_data_primitive_desc_create, dnnl_convolution_direct, input.get(),
                          weight.get(), output.get(), strides, gaps.data(), before, after, forward.get()),
            {DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST}};
  }
  return {device,
          device.choose(dnnl_convolution_backward_weights_primitive_desc_create, dnnl_convolution_direct, input.get(),
                        weight.get(), nullptr, output.get(), strides, gaps.data(), before, after, forward.get()),
          {DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_DST}};
}

class ConvolutionKernel final : public Kernel {
 public:
  ConvolutionKernel(const Step& step, const onednn::Device& device)
      : parts_(step),
        makes_weight_(parts_.node.op == Op::ConvolutionWeight),
        convolution_(convolve(parts_, device)),
        reorder_(reorder_weight(device)),
        weight_bytes_(whole_lines(dnnl_memory_desc_get_size(preferred_layout()))) {}

  size_t scratch_bytes() const override {
    return weight_bytes_ + std::max(convolution_.scratch_bytes(), reorder_.scratch_bytes());
  }

  void run(const Frame& frame) override {
    std::byte* const weight = frame.scratch;
    std::byte* const scratch = weight + weight_bytes_;
    if (!makes_weight_) reorder_.run({frame.data(parts_.weight), weight}, scratch);
    convolution_.run({frame.data(parts_.input), weight, frame.data(parts_.output)}, scratch);
    if (makes_weight_) reorder_.run({weight, frame.data(parts_.weight)}, scratch);
  }

 private:
  const_dnnl_memory_desc_t preferred_layout() const {
    return convolution_.layout(makes_weight_ ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS);
  }

  Operation reorder_weight(const onednn::Device& device) const {
    const Layout plain = onednn::describe(parts_.weight_shape(), row_major_strides(parts_.weight_shape()));
    return makes_weight_ ? Operation::reorder(device, preferred_layout(), plain.get())
                         : Operation::reorder(device, plain.get(), preferred_layout());
  }

  Parts parts_;
  bool makes_weight_;
  Operation convolution_;
  Operation reorder_;
  size_t weight_bytes_;
};

}  // namespace

std::unique_ptr<Kernel> convolution_kernel(const Step& step, const onednn::Device& device) {
  return std::make_unique<ConvolutionKernel>(step, device);
}

}  // namespace bivy::cpu
