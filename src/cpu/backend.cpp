#include "cpu/backend.h"

#include "cpu/control.h"
#include "cpu/kernels.h"
#include "cpu/onednn.h"
#include "cpu/packed.h"
#include "cpu/panels.h"
#include "graph/primitives/primitive.h"

namespace bivy::cpu {
namespace {

bool is_empty(const Step& product) {
  return product.inputs[0].size() == 0 || product.inputs[1].size() == 0 || product.outputs[0].size() == 0;
}

// Sums of no terms, as on a worker with no rows.
class ZerosKernel final : public Kernel {
 public:
  explicit ZerosKernel(const Step& step) : step_(step) {}
  void run(const Frame& frame) override { std::ranges::fill(frame.bytes(step_.outputs[0]), std::byte{0}); }

 private:
  const Step& step_;
};

class CpuBackend final : public Backend {
 public:
  CpuBackend(ThreadPool& pool, Precision precision, bool on_matrix_unit)
      : pool_(pool), precision_(precision), on_matrix_unit_(on_matrix_unit), device_(pool, on_matrix_unit_) {}

  bool reads_in_place(Op op, const View& view) const override {
    return op == Op::Pad || op == Op::Concat || (op == Op::Matmul && (!on_matrix_unit_ || is_transposed(view)));
  }

  bool reads_narrow(const Step& step, int input) const override {
    if (!has_narrow_kernel(step)) return false;
    if (step.is(Op::Matmul)) return lies_in_pairs(step.inputs[input]);
    const bool is_weight = input == 1 && !step.is(Op::ConvolutionWeight);
    return !step.is_convolution() || (!is_weight && may_have_narrow_images(step, step.inputs[input]));
  }

  bool writes_narrow(const Step& step, int output) const override {
    if (!has_narrow_kernel(step) || step.is(Op::ConvolutionWeight)) return false;
    if (const auto* loop = std::get_if<Loop>(&step.work)) return !loop->results[output].reduction;
    return !step.is_convolution() || may_have_narrow_images(step, step.outputs[output]);
  }

  // oneDNN's products cannot share their packing among a band's parts.
  int band_threads() const override { return on_matrix_unit_ ? 0 : pool_.size(); }

  std::unique_ptr<Kernel> compile(const Step& step) override { return constants_.wrap(kernel_for(step), step); }

 private:
  bool has_narrow_kernel(const Step& step) const {
    if (precision_ != Precision::BFloat16 || on_matrix_unit_) return false;
    if (step.is_convolution()) return !is_empty(step);
    return std::holds_alternative<Loop>(step.work) || step.is(Op::Matmul) || step.is(Op::Pad) || step.is(Op::Concat);
  }

  std::unique_ptr<Kernel> kernel_for(const Step& step) {
    if (std::holds_alternative<Loop>(step.work)) return loop_kernel(step, pool_);
    if (std::holds_alternative<RowUpdate>(step.work)) return row_update_kernel(step, pool_);
    if (std::holds_alternative<Band>(step.work)) {
      if (!alone_) alone_ = std::make_unique<CpuBackend>(one_thread_, precision_, false);
      return band_kernel(step, pool_, constants_, [this](const Step& inner) { return alone_->kernel_for(inner); });
    }
    switch (const Op op = std::get<Node>(step.work).op) {
      case Op::Matmul:
      case Op::Convolution:
      case Op::ConvolutionInput:
      case Op::ConvolutionWeight:
        if (is_empty(step)) return std::make_unique<ZerosKernel>(step);
        if (op != Op::Matmul) return convolution_kernel(step, device_, precision_, on_matrix_unit_);
        if (on_matrix_unit_) return onednn_matmul_kernel(step, device_);
        return matmul_kernel(step, pool_, precision_);
      case Op::Pad:
      case Op::Concat:
        return joining_kernel(step, pool_);
      case Op::Take:
        return take_kernel(step, pool_);
      case Op::ScatterAdd:
      case Op::ScatterSet:
        return scatter_kernel(step, pool_);
      case Op::TakeSum:
      case Op::ScatterSum:
        return bag_kernel(step, pool_);
      case Op::Unique:
        return unique_kernel(step);
      case Op::Argsort:
        return argsort_kernel(step, pool_);
      case Op::Lstsq:
        return lstsq_kernel(step, pool_);
      case Op::Scan:
        return scan_kernel(step, pool_, *this, [this](ThreadPool& pool) { return make_backend(pool, precision_); });
      case Op::Cond:
        return cond_kernel(step, *this);
      default:
        throw InternalError("the CPU has no kernel for {}.", primitive(op).name);
    }
  }

  ThreadPool& pool_;
  Precision precision_;
  bool on_matrix_unit_;
  onednn::Device device_;
  ThreadPool one_thread_{1};
  std::unique_ptr<CpuBackend> alone_;
  PackedConstants constants_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(ThreadPool& pool, Precision precision) {
  if (precision == Precision::BFloat16 && onednn::has_matrix_unit()) return make_onednn_backend(pool);
  return std::make_unique<CpuBackend>(pool, precision, false);
}

std::unique_ptr<Backend> make_onednn_backend(ThreadPool& pool) {
  return std::make_unique<CpuBackend>(pool, Precision::BFloat16, true);
}

bool has_bfloat16() { return has_bfloat16_vectors() || onednn::has_matrix_unit(); }

}  // namespace bivy::cpu
