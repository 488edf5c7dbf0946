#include "cpu/kernels.h"
#include "cpu/onednn.h"

namespace bivy::cpu {
namespace {

// The view is dense or transposed.
onednn::Layout describe(const View& view) {
  const int64_t rows = view.shape[view.shape.size() - 2];
  const int64_t columns = view.shape.back();
  return onednn::describe_stack(view.size() / (rows * columns), rows, columns, !view.dense());
}

class MatmulKernel final : public Kernel {
 public:
  MatmulKernel(const Step& step, const onednn::Device& device)
      : step_(step),
        product_(onednn::Operation::matmul(device, describe(step.inputs[0]), describe(step.inputs[1]),
                                           describe(step.outputs[0]))) {}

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

std::unique_ptr<Kernel> matmul_kernel(const Step& step, const onednn::Device& device) {
  return std::make_unique<MatmulKernel>(step, device);
}

}  // namespace bivy::cpu
