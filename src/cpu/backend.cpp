#include "cpu/backend.h"

#include "cpu/kernels.h"
#include "cpu/onednn.h"
#include "graph/primitives/primitive.h"

namespace bivy::cpu {
namespace {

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
  explicit CpuBackend(ThreadPool& pool) : pool_(pool), device_(pool) {}

  bool reads_in_place(Op op, const View& view) const override { return op == Op::Matmul && is_transposed(view); }

  std::unique_ptr<Kernel> compile(const Step& step) override {
    if (std::holds_alternative<Loop>(step.work)) return loop_kernel(step, pool_);
    switch (const Op op = std::get<Node>(step.work).op) {
      case Op::Matmul:
      case Op::Convolution:
      case Op::ConvolutionInput:
      case Op::ConvolutionWeight:
        if (step.inputs[0].size() == 0 || step.inputs[1].size() == 0 || step.outputs[0].size() == 0) {
          return std::make_unique<ZerosKernel>(step);
        }
        return op == Op::Matmul ? matmul_kernel(step, device_) : convolution_kernel(step, device_);
      case Op::Pad:
        return pad_kernel(step);
      case Op::Concat:
        return concat_kernel(step, pool_);
      case Op::Take:
        return take_kernel(step, pool_);
      case Op::ScatterAdd:
      case Op::ScatterSet:
        return scatter_kernel(step, pool_);
      case Op::Unique:
        return unique_kernel(step);
      case Op::Argsort:
        return argsort_kernel(step, pool_);
      default:
        throw InternalError("the CPU has no kernel for {}.", primitive(op).name);
    }
  }

 private:
  ThreadPool& pool_;
  onednn::Device device_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(ThreadPool& pool) { return std::make_unique<CpuBackend>(pool); }

}  // namespace bivy::cpu
