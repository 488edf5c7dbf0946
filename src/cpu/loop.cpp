// Runs a fused loop tile by tile, so that each tensor crosses the memory bus once however long the chain is.
#ifdef __SSE__
#include <xmmintrin.h>
#endif

#include <limits>

#include "cpu/kernels.h"
#include "cpu/strided.h"
#include "cpu/tile_program.h"

namespace bivy::cpu {
namespace {

using Action = TileProgram::Action;

// Not a multiple of 4 KB, or all registers would compete for the same cache sets.
constexpr size_t kRegisterBytes = (kTileLength * sizeof(int64_t)) + 320;

constexpr int64_t kLongChain = 10;
constexpr int64_t kLineOfFloats = 16;

// An optimizer's averages of a gradient that has gone to zero decay into subnormal numbers and stay there, and many
// x86 processors take a hundred times longer on those.
class FlushSubnormals {
 public:
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;
#ifdef __SSE__
  FlushSubnormals() { _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON); }
  ~FlushSubnormals() { _mm_setcsr(saved_); }

 private:
  unsigned saved_ = _mm_getcsr();
#else
  FlushSubnormals() {}
#endif
};

void fill_with_identity(std::byte* totals, int64_t count, Op reduction, DType dtype) {
  const bool zero = reduction == Op::Sum || dtype == DType::Bool;
  if (is_integer(dtype)) {
    const int64_t lowest = dtype == DType::Int32 ? INT32_MIN : INT64_MIN;
    std::fill_n(reinterpret_cast<int64_t*>(totals), count, zero ? 0 : lowest);
  } else {
    std::fill_n(reinterpret_cast<float*>(totals), count, zero ? 0 : -std::numeric_limits<float>::infinity());
  }
}

class LoopKernel final : public Kernel {
 public:
  LoopKernel(const Step& step, ThreadPool& pool)
      : step_(step), loop_(std::get<Loop>(step.work)), program_(step), pool_(pool), totals_at_(step.outputs.size()) {
    const int64_t size = step.inputs[0].size();
    const int64_t tasks = tasks_for(size);
    const int64_t slab = loop_.folded * loop_.inner;
    // With slabs enough to go round, each task finishes its own totals. Otherwise each keeps a partial set of all.
    shared_totals_ = slab * tasks * 4 <= size;
    grain_ = shared_totals_ && slab > 1 ? slab : kLineOfFloats;
    plan_prefetching();

    scalars_at_ = whole_lines(program_.values * sizeof(Tile));
    registers_at_ = scalars_at_ + (program_.scalars.size() * kLongestVector);
    task_bytes_ = registers_at_ + (program_.registers * kRegisterBytes);
    scratch_bytes_ = tasks * task_bytes_;
    for (size_t output = 0; output < step.outputs.size(); ++output) {
      if (!loop_.results[output].reduction) continue;
      totals_at_[output] = scratch_bytes_;
      scratch_bytes_ += totals_bytes(output) * (shared_totals_ ? 1 : tasks);
    }
  }

  size_t scratch_bytes() const override { return scratch_bytes_; }

  void run(const Frame& frame) override {
    const int64_t size = frame.count(step_.inputs[0]);
    const int64_t tasks = tasks_for(size);
    const int64_t sets = shared_totals_ ? 1 : tasks;
    for_each_reduction([&](size_t output, Op reduction, const View& view) {
      for (int64_t set = 0; set < sets; ++set) {
        fill_with_identity(totals(frame, output, set), frame.count(view), reduction, view.dtype);
      }
    });
    const int64_t grains = (size + grain_ - 1) / grain_;
    pool_.run(tasks, [&](int64_t task) {
      run_task(frame, task, grains * task / tasks * grain_, std::min(size, grains * (task + 1) / tasks * grain_));
    });
    for_each_reduction([&](size_t output, Op reduction, const View& view) {
      const int64_t count = frame.count(view);
      for (int64_t set = 1; set < sets && count > 0; ++set) {
        fold_function(reduction, view.dtype)(totals(frame, output, 0), totals(frame, output, set), count,
                                             {0, 1, count});
      }
      store_lanes(view.dtype, frame.data(view), totals(frame, output, 0), count);
    });
  }

 private:
  // In a long chain, memory would lie idle while all but the first actions run. So each action fetches a part of the
  // next tile, which makes Adam's update nearly twice as fast. Short chains only lose by it.
  void plan_prefetching() {
    const int64_t actions = std::ssize(program_.actions);
    if (actions < kLongChain) return;
    for (int input = 0; input < std::ssize(step_.inputs); ++input) {
      if (step_.inputs[input].dtype == DType::Float32 && step_.inputs[input].dense()) prefetched_.push_back(input);
    }
    prefetch_per_action_ = (kTileLength + actions - 1) / actions;
  }

  int64_t tasks_for(int64_t size) const { return task_count(size * std::ssize(program_.actions), pool_); }

  size_t totals_bytes(size_t output) const {
    return whole_lines(step_.outputs[output].size() * size_of(lane_type(step_.outputs[output].dtype)));
  }

  std::byte* totals(const Frame& frame, size_t output, int64_t task) const {
    return frame.scratch + totals_at_[output] + (shared_totals_ || task == 0 ? 0 : task * totals_bytes(output));
  }

  template <typename Visit>
  void for_each_reduction(const Visit& visit) const {
    for (size_t output = 0; output < loop_.results.size(); ++output) {
      if (const std::optional<Op> reduction = loop_.results[output].reduction)
        visit(output, *reduction, step_.outputs[output]);
    }
  }

  void run_task(const Frame& frame, int64_t task, int64_t first, int64_t last) const {
    const FlushSubnormals flush;
    std::byte* const scratch = frame.scratch + (task * task_bytes_);
    auto* const values = reinterpret_cast<Tile*>(scratch);
    std::byte* vector = scratch + scalars_at_;
    for (const int input : program_.scalars) {
      const View& view = step_.inputs[input];
      const Run repeated{static_cast<int64_t>(kLongestVector / size_of(lane_type(view.dtype))), 0};
      values[input] = {load_lanes(view.dtype, frame.data(view), {&repeated, 1}, 0, repeated.length, vector), 0};
      vector += kLongestVector;
    }
    for (int64_t position = first; position < last; position += kTileLength) {
      const int64_t count = std::min(kTileLength, last - position);
      int64_t ahead = position + count;
      const int64_t end_of_next = std::min(last, ahead + kTileLength);
      for (const Action& action : program_.actions) {
        for (const int64_t until = std::min(end_of_next, ahead + prefetch_per_action_); ahead < until;
             ahead += kLineOfFloats) {
          for (const int input : prefetched_) __builtin_prefetch(frame.data<float>(step_.inputs[input]) + ahead);
        }
        act(action, frame, task, position, count);
      }
    }
  }

  void act(const Action& action, const Frame& frame, int64_t task, int64_t position, int64_t count) const {
    std::byte* const scratch = frame.scratch + (task * task_bytes_);
    auto* const values = reinterpret_cast<Tile*>(scratch);
    const auto destination = [&] {
      if (action.output == Action::kNone) return scratch + registers_at_ + (action.reg * kRegisterBytes);
      const View& view = step_.outputs[action.output];
      return frame.data(view) + (position * size_of(view.dtype));
    };
    switch (action.kind) {
      case Action::Kind::Load: {
        const View& view = step_.inputs[action.value];
        const std::vector<Run>& runs = program_.runs[action.value];
        values[action.value] = {load_lanes(view.dtype, frame.data(view), runs, position, count, destination()),
                                SIZE_MAX};
        break;
      }
      case Action::Kind::Compute: {
        std::array<Tile, 3> operands;
        for (size_t i = 0; i < 3 && action.operands[i] != Action::kNone; ++i) operands[i] = values[action.operands[i]];
        values[action.value] = {destination(), SIZE_MAX};
        action.compute(destination(), operands.data(), count);
        break;
      }
      case Action::Kind::Fold:
        action.fold(totals(frame, action.output, task), values[action.operands[0]].lanes, count,
                    {position, loop_.folded, loop_.inner});
        break;
      case Action::Kind::Store:
        store_lanes(step_.outputs[action.output].dtype, destination(), values[action.operands[0]].lanes, count);
        break;
    }
  }

  const Step& step_;
  const Loop& loop_;
  TileProgram program_;
  ThreadPool& pool_;
  bool shared_totals_ = false;
  int64_t grain_ = 1;  // tasks start at multiples of it
  std::vector<int> prefetched_;
  int64_t prefetch_per_action_ = 0;
  // Scratch holds, for each task, its values' tiles, its scalars and its registers; then the reductions' totals.
  size_t scalars_at_ = 0;
  size_t registers_at_ = 0;
  size_t task_bytes_ = 0;
  std::vector<size_t> totals_at_;
  size_t scratch_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> loop_kernel(const Step& step, ThreadPool& pool) {
  return std::make_unique<LoopKernel>(step, pool);
}

}  // namespace bivy::cpu
