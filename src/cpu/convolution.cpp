#include "cpu/convolution.h"

#include "cpu/kernels.h"

namespace bivy::cpu {
namespace {

using onednn::Operation;

// Activations stay channels-last, where they are. The weight passes through scratch memory, in the method's layout.
class ConvolutionKernel final : public Kernel {
 public:
  ConvolutionKernel(const Convolution& convolution, std::unique_ptr<ConvolutionMethod> method,
                    const onednn::Device& device)
      : convolution_(convolution),
        makes_weight_(convolution_.node.op == Op::ConvolutionWeight),
        method_(std::move(method)),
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

// With one tap and no stride or padding, each of the three is a plain matrix product.
class PointwiseKernel final : public SharingKernel {
 public:
  PointwiseKernel(const Convolution& c, ThreadPool& pool, Precision precision)
      : makes_weight_(c.node.op == Op::ConvolutionWeight) {
    const auto matrix = [](View view, int64_t rows, bool transposed = false) {
      const int64_t columns = view.size() / rows;
      view.shape = transposed ? Extents{columns, rows} : Extents{rows, columns};
      view.strides = transposed ? Extents{1, columns} : Extents{columns, 1};
      return view;
    };
    const int64_t outputs = c.weight.shape[0];
    if (c.node.op == Op::Convolution) {
      product_.inputs = {matrix(c.input, c.positions), matrix(c.weight, outputs, true)};
      product_.outputs = {matrix(c.output, c.positions)};
    } else if (c.node.op == Op::ConvolutionInput) {
      product_.inputs = {matrix(c.output, c.positions), matrix(c.weight, outputs)};
      product_.outputs = {matrix(c.input, c.positions)};
    } else {
      product_.inputs = {matrix(c.output, c.positions, true), matrix(c.input, c.positions)};
      product_.outputs = {matrix(c.weight, outputs)};
    }
    kernel_ = matmul_kernel(product_, pool, precision);
  }

  size_t scratch_bytes() const override { return kernel_->scratch_bytes(); }
  void run(const Frame& frame) override { kernel_->run(frame); }

  size_t shared_bytes() const override { return makes_weight_ ? 0 : kernel_->shared_bytes(); }
  void prepare(const Frame& frame, std::byte* shared, int64_t part, int64_t parts) const override {
    kernel_->prepare(frame, shared, part, parts);
  }
  Extents arrangement() const override { return kernel_->arrangement(); }
  void use(const std::byte* shared) override { kernel_->use(shared); }

 private:
  bool makes_weight_;
  Step product_;
  std::unique_ptr<SharingKernel> kernel_;
};

bool is_pointwise(const Convolution& c) {
  const auto plain = [](const Convolution::Axis& axis) {
    return axis.stride == 1 && axis.before == 0 && axis.positions == axis.length;
  };
  return c.groups == 1 && c.taps == 1 && std::ranges::all_of(c.axes, plain);
}

// A bfloat16 word holds two of what is summed over, and each element must be used often enough to pay for making it.
bool gains_from_pairs(const Convolution& c) {
  constexpr int64_t kLeastUses = 32;
  const int64_t channels = c.node.op == Op::Convolution ? c.weight.shape[1] : c.weight.shape[0] / c.groups;
  const bool in_pairs = c.node.op == Op::ConvolutionWeight ? c.input.shape[0] > 1 : channels % 2 == 0;
  return in_pairs && c.positions * c.weight.size() >= kLeastUses * (c.input.size() + c.output.size());
}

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
    axes.at(axes.size() - count + axis) = {.length = input.shape[axis + 1],
                                           .positions = output.shape[axis + 1],
                                           .taps = weight.shape[axis + 2],
                                           .stride = node.get<Extents>("strides")[axis],
                                           .dilation = node.get<Extents>("dilations")[axis],
                                           .before = node.get<Extents>("before")[axis]};
  }
}

int64_t Convolution::tasks(const ThreadPool& pool) const { return task_count(positions * weight.size() / 8, pool); }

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

// Groups may go to kernels that know only floats.
bool may_have_narrow_images(const Step& convolution, const View& images) {
  const Convolution c(convolution);
  return c.groups == 1 && c.positions > 1 && images.shape.back() % 2 == 0 && images.offset % 2 == 0;
}

// oneDNN 3.13's weight gradient is slower than ours but for thin groups. For a kernel of one tap it gains nothing,
// and with a stride its threads race and now and then give wrong sums.
std::unique_ptr<Kernel> convolution_kernel(const Step& step, const onednn::Device& device, Precision precision,
                                           bool prefers_onednn) {
  constexpr int64_t kWideGroup = 8;
  const Convolution c(step);
  ThreadPool& pool = device.pool();
  const bool makes_weight = step.is(Op::ConvolutionWeight);
  const bool depthwise = c.groups > 1 && c.weight.size() == c.groups * c.taps;
  const bool thin = c.groups > 1 && std::min(c.weight.shape[0] / c.groups, c.weight.shape[1]) < kWideGroup;
  std::unique_ptr<ConvolutionMethod> method;
  if (c.taps > 1 && (makes_weight ? thin && !depthwise : thin || prefers_onednn)) method = direct_method(c, device);
  if (!method && depthwise) method = depthwise_method(c, pool);
  if (method) return std::make_unique<ConvolutionKernel>(c, std::move(method), device);
  // A tall and thin weight gradient has too few cells for the threads to share.
  if (is_pointwise(c) && (!makes_weight || c.weight.size() > 4096))
    return std::make_unique<PointwiseKernel>(c, pool, precision);
  if (!gains_from_pairs(c)) precision = Precision::Float32;
  if (auto winograd = winograd_kernel(step, pool, precision)) return winograd;
  return (makes_weight ? windows_weight_kernel : windows_kernel)(step, pool, precision);
}

}  // namespace bivy::cpu
