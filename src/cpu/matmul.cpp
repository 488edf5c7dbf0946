#include <cmath>

#include "cpu/kernels.h"
#include "cpu/product.h"

namespace bivy::cpu {
namespace {

// One matrix of a stack. The stride of an axis of length 1 could be anything.
Operand operand_of(const View& view, size_t count_axis, size_t depth_axis) {
  const auto stride = [&](size_t axis) { return view.shape[axis] == 1 ? 1 : view.strides[axis]; };
  return {nullptr, view.shape[count_axis], view.shape[depth_axis], stride(count_axis), stride(depth_axis), view.narrow};
}

int64_t offset_in_stack(const View& view, int64_t matrix) {
  int64_t offset = 0;
  for (size_t axis = view.shape.size() - 2; axis-- > 0; matrix /= view.shape[axis]) {
    offset += matrix % view.shape[axis] * view.strides[axis];
  }
  return offset;
}

// A job is a cell of this size in one of the results.
struct Cell {
  int64_t rows, columns;
};

// Smaller cells keep more threads busy, and pack the operands more often.
Cell best_cell(const PanelKernels& kernels, int64_t matrices, const Operand& left, const Operand& right, int64_t tasks,
               bool narrow) {
  constexpr double kPackingCost = 6;
  Cell best{left.count, right.count};
  double least = INFINITY;
  for (int64_t across = 1; across <= tasks; ++across) {
    for (int64_t down = 1; down * across <= tasks; ++down) {
      const Cell cell = {
          std::min(left.count, parts_of(left.count, 2 * down) * 2),
          std::min(right.count, parts_of(right.count, kernels.widest_panel * across) * kernels.widest_panel)};
      const int64_t jobs = matrices * parts_of(left.count, cell.rows) * parts_of(right.count, cell.columns);
      const double packed = cell.columns + (cell.rows * (left.depth_stride == 1 ? 0.5 : 1));
      const double cost = parts_of(jobs, tasks) * ((cell.rows * cell.columns) + (kPackingCost * packed));
      if (cost < least) std::tie(least, best) = std::pair(cost, cell);
    }
  }
  // The unfinished sums of a narrow result take room for a cell's whole width.
  constexpr int64_t kWidestNarrowCell = 1024;
  if (narrow && best.columns > kWidestNarrowCell) {
    best.columns = block_length(best.columns, kWidestNarrowCell, kernels.widest_panel);
  }
  return best;
}

class MatmulKernel final : public SharingKernel {
 public:
  MatmulKernel(const Step& step, ThreadPool& pool, Precision precision)
      : step_(step),
        pool_(pool),
        kernels_(panel_kernels(precision)),
        rank_(step.outputs[0].shape.size()),
        left_(operand_of(step.inputs[0], rank_ - 2, rank_ - 1)),
        right_(operand_of(step.inputs[1], rank_ - 1, rank_ - 2)),
        matrices_(step.outputs[0].size() / (left_.count * right_.count)),
        tasks_(task_count(step.outputs[0].size() * (left_.depth + 8) / 8, pool)),
        cell_(best_cell(kernels_, matrices_, left_, right_, tasks_, step.outputs[0].narrow)),
        product_(kernels_, left_.part(0, cell_.rows, 0, left_.depth), right_.part(0, cell_.columns, 0, right_.depth),
                 right_.count, step.outputs[0].narrow),
        whole_(product_.whole_layout(right_)) {}

  size_t scratch_bytes() const override { return tasks_ * product_.scratch_bytes(); }

  void run(const Frame& frame) override {
    const int64_t across = parts_of(right_.count, cell_.columns);
    const int64_t cells = parts_of(left_.count, cell_.rows) * across;
    take_jobs(pool_, tasks_, matrices_ * cells, [&](int64_t task, int64_t job) {
      const int64_t matrix = job / cells;
      const int64_t i = job % cells / across * cell_.rows;
      const int64_t j = job % across * cell_.columns;
      const Operand left = placed(left_, frame, step_.inputs[0], matrix);
      const Operand right = placed(right_, frame, step_.inputs[1], matrix);
      const float* const packed = packed_ == nullptr ? nullptr : packed_ + whole_.words(j);
      const int64_t corner = (((matrix * left.count) + i) * right.count) + j;
      product_.run(left.part(i, std::min(cell_.rows, left.count - i), 0, left.depth),
                   right.part(j, std::min(cell_.columns, right.count - j), 0, right.depth), {packed, whole_},
                   frame.data(step_.outputs[0]) + (corner * step_.outputs[0].element_bytes()),
                   frame.scratch + (task * product_.scratch_bytes()));
    });
  }

  size_t shared_bytes() const override {
    const bool worthwhile = matrices_ == 1 && (tasks_ == 1 || step_.inputs[1].constant);
    return !worthwhile ? 0 : whole_.words(right_.count) * sizeof(float);
  }
  void prepare(const Frame& frame, std::byte* shared, int64_t part, int64_t parts) const override {
    product_.pack_whole(placed(right_, frame, step_.inputs[1], 0), reinterpret_cast<float*>(shared), part, parts);
  }
  Extents arrangement() const override {
    return {right_.count, right_.depth, right_.count_stride, right_.depth_stride,
            whole_.width, whole_.pitch, whole_.step};
  }
  void use(const std::byte* shared) override { packed_ = reinterpret_cast<const float*>(shared); }

 private:
  static Operand placed(Operand operand, const Frame& frame, const View& view, int64_t matrix) {
    operand.data = frame.data<float>(view) + in_floats(offset_in_stack(view, matrix), view.narrow);
    return operand;
  }

  const Step& step_;
  ThreadPool& pool_;
  PanelKernels kernels_;
  size_t rank_;
  Operand left_;
  Operand right_;
  int64_t matrices_;
  int64_t tasks_;
  Cell cell_;
  Product product_;
  PanelLayout whole_;
  const float* packed_ = nullptr;
};

}  // namespace

bool lies_in_pairs(const View& matrices) {
  const size_t rank = matrices.shape.size();
  const size_t along = matrices.strides[rank - 1] == 1 ? rank - 1 : rank - 2;
  for (size_t axis = 0; axis < rank; ++axis) {
    if (axis != along && matrices.shape[axis] > 1 && matrices.strides[axis] % 2 != 0) return false;
  }
  return matrices.strides[along] == 1 && matrices.offset % 2 == 0 && matrices.shape[along] % 2 == 0 &&
         matrices.shape[rank - 1] > 1 && matrices.shape[rank - 2] > 1;
}

std::unique_ptr<SharingKernel> matmul_kernel(const Step& step, ThreadPool& pool, Precision precision) {
  return std::make_unique<MatmulKernel>(step, pool, precision);
}

}  // namespace bivy::cpu
