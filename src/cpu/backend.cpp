#include "cpu/backend.h"

#include "cpu/kernels.h"
#include "graph/primitives/primitive.h"

namespace bivy::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(ThreadPool& pool) : pool_(pool) {}

  bool reads_in_place(Op op, const View& view) const override { return op == Op::Matmul && is_transposed(view); }

  std::unique_ptr<Kernel> compile(const Step& step) override {
    if (std::holds_alternative<Loop>(step.work)) return loop_kernel(step, pool_);
    switch (const Op op = std::get<Node>(step.work).op) {
      case Op::Matmul:
        return matmul_kernel(step, pool_);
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
      default:
        throw InternalError("the CPU has no kernel for {}.", primitive(op).name);
    }
  }

 private:
  ThreadPool& pool_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(ThreadPool& pool) { return std::make_unique<CpuBackend>(pool); }

}  // namespace bivy::cpu
