#include <array>

#include "cpu/kernels.h"
#include "cpu/onednn.h"

namespace bivy::cpu {
namespace {

using onednn::make;
using onednn::Owned;

// As [stack, rows, columns]. The view is dense or transposed.
Owned<dnnl_memory_desc> describe_stack(const View& view) {
  const int64_t rows = view.shape[view.shape.size() - 2];
  const int64_t columns = view.shape.back();
  return onednn::describe({view.size() / (rows * columns), rows, columns},
                          view.dense() ? Extents{rows * columns, columns, 1} : Extents{rows * columns, 1, rows});
}

class MatmulKernel final : public Kernel {
 public:
  MatmulKernel(const Step& step, ThreadPool& pool) : step_(step), device_(pool) {
    const auto a = describe_stack(step.inputs[0]);
    const auto b = describe_stack(step.inputs[1]);
    const auto product = describe_stack(step.outputs[0]);
    const auto attributes = make(dnnl_primitive_attr_destroy, dnnl_primitive_attr_create);
    onednn::check(dnnl_primitive_attr_set_scratchpad_mode(attributes.get(), dnnl_scratchpad_mode_user));
    onednn::check(dnnl_primitive_attr_set_deterministic(attributes.get(), 1));
    const auto description = make(dnnl_primitive_desc_destroy, dnnl_matmul_primitive_desc_create, device_.engine(),
                                  a.get(), b.get(), nullptr, product.get(), attributes.get());
    primitive_ = make(dnnl_primitive_destroy, dnnl_primitive_create, description.get());

    for (dnnl_exec_arg_t& argument : arguments_) {
      const auto* layout = dnnl_primitive_desc_query_md(description.get(), dnnl_query_exec_arg_md, argument.arg);
      memories_.push_back(make(dnnl_memory_destroy, dnnl_memory_create, layout, device_.engine(), nullptr));
      argument.memory = memories_.back().get();
      if (argument.arg == DNNL_ARG_SCRATCHPAD) scratch_bytes_ = dnnl_memory_desc_get_size(layout);
    }
  }

  size_t scratch_bytes() const override { return scratch_bytes_; }

  void run(const Frame& frame) override {
    const std::array data = {frame.data(step_.inputs[0]), frame.data(step_.inputs[1]), frame.data(step_.outputs[0]),
                             frame.scratch};
    for (size_t i = 0; i < data.size(); ++i) onednn::check(dnnl_memory_set_data_handle(arguments_[i].memory, data[i]));
    onednn::check(dnnl_primitive_execute(primitive_.get(), device_.stream(), arguments_.size(), arguments_.data()));
  }

 private:
  const Step& step_;
  onednn::Device device_;
  Owned<dnnl_primitive> primitive_{nullptr, dnnl_primitive_destroy};
  std::vector<Owned<dnnl_memory>> memories_;
  std::array<dnnl_exec_arg_t, 4> arguments_ = {
      {{DNNL_ARG_SRC, nullptr}, {DNNL_ARG_WEIGHTS, nullptr}, {DNNL_ARG_DST, nullptr}, {DNNL_ARG_SCRATCHPAD, nullptr}}};
  size_t scratch_bytes_ = 0;
};

// A sum of no terms, as on a worker with no rows.
class EmptyMatmulKernel final : public Kernel {
 public:
  explicit EmptyMatmulKernel(const Step& step) : step_(step) {}
  void run(const Frame& frame) override { std::ranges::fill(frame.bytes(step_.outputs[0]), std::byte{0}); }

 private:
  const Step& step_;
};

}  // namespace

bool is_transposed(const View& view) {
  View swapped = view;
  std::iter_swap(swapped.shape.end() - 1, swapped.shape.end() - 2);
  std::iter_swap(swapped.strides.end() - 1, swapped.strides.end() - 2);
  return swapped.dense();
}

std::unique_ptr<Kernel> matmul_kernel(const Step& step, ThreadPool& pool) {
  if (step.inputs[0].size() == 0 || step.inputs[1].size() == 0) return std::make_unique<EmptyMatmulKernel>(step);
  return std::make_unique<MatmulKernel>(step, pool);
}

}  // namespace bivy::cpu
