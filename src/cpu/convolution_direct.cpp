#include <string_view>
#include <utility>

#include "cpu/convolution.h"

namespace bivy::cpu {
namespace {

using onednn::Layout;
using Description = onednn::Owned<dnnl_primitive_desc>;

// oneDNN lists the channels second, wherever they lie.
Layout describe_activations(const View& view) {
  Extents shape = view.shape;
  Extents strides = row_major_strides(shape);
  std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  std::rotate(strides.begin() + 1, strides.end() - 1, strides.end());
  return onednn::describe(shape, strides);
}

Description choose(const Convolution& convolution, const onednn::Device& device) {
  const Node& node = convolution.node;
  const Layout input = describe_activations(convolution.input);
  const Layout weight = onednn::describe_freely(convolution.weight_shape());
  const Layout output = describe_activations(convolution.output);
  Extents gaps = node.get<Extents>("dilations");
  for (int64_t& gap : gaps) --gap;
  const int64_t* const strides = node.get<Extents>("strides").data();
  const int64_t* const before = node.get<Extents>("before").data();
  const int64_t* const after = node.get<Extents>("after").data();

  Description forward =
      device.choose(dnnl_convolution_forward_primitive_desc_create, dnnl_forward_training, dnnl_convolution_direct,
                    input.get(), weight.get(), nullptr, output.get(), strides, gaps.data(), before, after);
  if (node.op == Op::Convolution) return forward;
  if (node.op == Op::ConvolutionInput) {
    return device.choose(dnnl_convolution_backward_data_primitive_desc_create, dnnl_convolution_direct, input.get(),
                         weight.get(), output.get(), strides, gaps.data(), before, after, forward.get());
  }
  return device.choose(dnnl_convolution_backward_weights_primitive_desc_create, dnnl_convolution_direct, input.get(),
                       weight.get(), nullptr, output.get(), strides, gaps.data(), before, after, forward.get());
}

// Its reference code is a loop over single elements.
bool is_slow(const Description& description) {
  const char* name = nullptr;
  onednn::check(dnnl_primitive_desc_query(description.get(), dnnl_query_impl_info_str, 0, static_cast<void*>(&name)));
  return std::string_view(name).starts_with("ref");
}

class DirectMethod final : public ConvolutionMethod {
 public:
  DirectMethod(Op op, const onednn::Device& device, Description description)
      : weight_(op == Op::ConvolutionWeight ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS),
        operation_(device, std::move(description),
                   {op == Op::ConvolutionInput ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC, weight_,
                    op == Op::Convolution ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST}) {}

  const_dnnl_memory_desc_t weight_layout() const override { return operation_.layout(weight_); }
  size_t scratch_bytes() const override { return operation_.scratch_bytes(); }

  void run(float* input, float* weight, float* output, std::byte* scratch) const override {
    operation_.run({input, weight, output}, scratch);
  }

 private:
  int weight_;
  onednn::Operation operation_;
};

}  // namespace

std::unique_ptr<ConvolutionMethod> direct_method(const Convolution& convolution, const onednn::Device& device) {
  Description description = choose(convolution, device);
  if (is_slow(description)) return nullptr;
  return std::make_unique<DirectMethod>(convolution.node.op, device, std::move(description));
}

}  // namespace bivy::cpu
