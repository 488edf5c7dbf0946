#include "cpu/kernels.h"
#include "cpu/onednn.h"

namespace bivy::cpu {
namespace {

// The view is dense or transposed.
onednn::Layout describe(const View& view) {
  const int64_t rows = view.shape[view.shape.size() - 2];
  const int64_t columns = view.shape.back();
  return onednn::describe({view.size() / (rows * columns), rows, columns},
                          {rows * columns, view.dense() ? columns : 1, view.dense() ? 1 : rows});
}

class OnednnMatmulKernel final : public Kernel {
 public:
  OnednnMatmulKernel(const Step& step, const onednn::Device& device)
      : step_(step),
        product_(device,
                 device.choose(dnnl_matmul_primitive_desc_create, describe(step.inputs[0]).get(),
                               describe(step.inputs[1]).get(), nullptr, describe(step.outputs[0]).get()),
                 {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST}) {}

  size_t scratch_bytes() const override { return product_.scratch_bytes(); }

  void run(const Frame& frame) override {
    product_.run({frame.data(step_.inputs[0]), frame.data(step_.inputs[1]), frame.data(step_.outputs[0])},
                 frame.scratch);
  }

 private:
  const Step& step_;
  onednn::Operation product_;
};

}  // namespace

bool is_transposed(const View& view) {
  View swapped = view;
  std::iter_swap(swapped.shape.end() - 1, swapped.shape.end() - 2);
  std::iter_swap(swapped.strides.end() - 1, swapped.strides.end() - 2);
  return swapped.dense();
}

std::unique_ptr<Kernel> onednn_matmul_kernel(const Step& step, const onednn::Device& device) {
  return std::make_unique<OnednnMatmulKernel>(step, device);
}

}  // namespace bivy::cpu
