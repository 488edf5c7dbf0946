// Runs a fused loop tile by tile, so that each tensor crosses the memory bus once however long the chain is.
#include <limits>
#include <numeric>

#include "base/range.h"
#include "cpu/kernels.h"
#include "cpu/strided.h"
#include "cpu/tile_code.h"

namespace bivy::cpu {
namespace {

using Action = TileProgram::Action;
using Source = TileProgram::Source;
constexpr int kNone = TileProgram::kNone;

// Not a multiple of 4 KB, or all registers would compete for the same cache sets.
constexpr size_t kRegisterBytes = (kTileLength * sizeof(int64_t)) + 320;

// A shorter loop spends its time on starting.
constexpr int64_t kLeastForCode = 4 * TileCode::kStep;

void fill_with_identity(std::byte* totals, int64_t count, Op reduction, DType dtype) {
  const bool zero = reduction == Op::Sum || dtype == DType::Bool;
  if (is_integer(dtype)) {
    const int64_t lowest = dtype == DType::Int32 ? INT32_MIN : INT64_MIN;
    std::fill_n(reinterpret_cast<int64_t*>(totals), count, zero ? 0 : lowest);
  } else {
    std::fill_n(reinterpret_cast<float*>(totals), count, zero ? 0 : -std::numeric_limits<float>::infinity());
  }
}

// A reduction's totals. With slabs enough to go round, each task finishes its own part of one set. Otherwise each keeps
// a partial set of all.
struct Totals {
  size_t output;
  bool shared = false;
  size_t at = 0;
  size_t bytes = 0;

  std::byte* of(const Frame& frame, int64_t task) const { return frame.scratch + at + (shared ? 0 : task * bytes); }
};

class LoopKernel final : public Kernel {
 public:
  LoopKernel(const Step& step, ThreadPool& pool)
      : step_(step), loop_(std::get<Loop>(step.work)), program_(step), pool_(pool), totals_of_(step.outputs.size()) {
    const int64_t size = step.inputs[0].size();
    const int64_t tasks = tasks_for(size);
    registers_at_ = whole_lines((program_.values + 1) * sizeof(Tile));
    task_bytes_ = registers_at_ + (program_.registers * kRegisterBytes);
    if (size >= kLeastForCode) code_ = TileCode(program_);
    plan_sources();
    scratch_bytes_ = tasks * task_bytes_;
    for (size_t output = 0; output < step.outputs.size(); ++output) {
      const Loop::Result& result = loop_.results[output];
      if (!result.reduction) continue;
      const int64_t grain = std::lcm(grain_, std::max<int64_t>(result.folded * result.inner, 1));
      const View& view = step.outputs[output];
      const Totals totals{output, grain * tasks * 4 <= size, scratch_bytes_,
                          whole_lines(view.size() * size_of(lane_type(view.dtype)))};
      if (totals.shared) grain_ = grain;
      scratch_bytes_ += totals.bytes * (totals.shared ? 1 : tasks);
      totals_of_[output] = totals_.size();
      totals_.push_back(totals);
    }
    if (grain_ == 1) grain_ = TileCode::kStep;
  }

  size_t scratch_bytes() const override { return scratch_bytes_; }

  void run(const Frame& frame) override {
    const int64_t size = frame.count(step_.inputs[0]);
    const int64_t tasks = tasks_for(size);
    for (const Totals& totals : totals_) {
      const View& view = step_.outputs[totals.output];
      for (int64_t set = 0; set < (totals.shared ? 1 : tasks); ++set) {
        fill_with_identity(totals.of(frame, set), frame.count(view), *loop_.results[totals.output].reduction,
                           view.dtype);
      }
    }
    const int64_t grains = parts_of(size, grain_);
    pool_.run(tasks, [&](int64_t task) {
      run_task(frame, task, grains * task / tasks * grain_, std::min(size, grains * (task + 1) / tasks * grain_));
    });
    for (const Totals& totals : totals_) finish(totals, frame, tasks);
  }

 private:
  void plan_sources() {
    for (int input = 0; input < std::ssize(step_.inputs); ++input) {
      const Source& source = program_.sources[input];
      const View& view = step_.inputs[input];
      if (source.kind == Source::Kind::Periodic) periodic_.push_back(input);
      made_at_.push_back(task_bytes_);
      task_bytes_ +=
          whole_lines(made_lanes(input) * size_of(lane_type(view.dtype))) + (made_lanes(input) > 0 ? kScalarBytes : 0);
    }
  }

  // Of an input whose lanes a task makes for many tiles at once.
  int64_t made_lanes(int input) const {
    const Source& source = program_.sources[input];
    if (source.kind == Source::Kind::Scalar) return kScalarBytes / size_of(lane_type(step_.inputs[input].dtype));
    return source.kind == Source::Kind::Periodic ? std::min(step_.inputs[input].size(), source.period + kTileLength)
                                                 : 0;
  }

  int64_t tasks_for(int64_t size) const { return task_count(size * (std::ssize(program_.actions) + 1), pool_); }

  void finish(const Totals& totals, const Frame& frame, int64_t tasks) const {
    const View& view = step_.outputs[totals.output];
    const int64_t count = frame.count(view);
    for (int64_t set = 1; !totals.shared && set < tasks && count > 0; ++set) {
      const std::array<Tile, 2> partial = {{{totals.of(frame, set)}}};
      fold_function(*loop_.results[totals.output].reduction, view.dtype)(totals.of(frame, 0), partial.data(), count,
                                                                         {0, 1, count});
    }
    store_function(view.dtype)(frame.data(view), totals.of(frame, 0), count);
  }

  // It gives the values' tiles. The one before them stands for a missing operand.
  Tile* set_up(const Frame& frame, std::byte* scratch) const {
    Tile* const tiles = new (scratch) Tile[program_.values + 1];
    Tile* const values = tiles + 1;
    for (int input = 0; input < std::ssize(step_.inputs); ++input) {
      const Source& source = program_.sources[input];
      if (source.kind != Source::Kind::Scalar) continue;
      const Run repeated{made_lanes(input), 0};
      source.load(frame.data(step_.inputs[input]), std::span(&repeated, 1), 0, repeated.length,
                  scratch + made_at_[input]);
      values[input] = {scratch + made_at_[input], 0};
    }
    for (const Action& action : program_.actions) {
      if (action.reg != kNone) values[action.value].lanes = register_in(scratch, action);
    }
    return values;
  }

  // The lanes of a periodic input, for a task that began at `first`.
  void* periodic_lanes(const Frame& frame, int input, std::byte* made, int64_t first, Range tile) const {
    const Source& source = program_.sources[input];
    const View& view = step_.inputs[input];
    const int64_t start = quick_quotient(tile.begin, source.slab) * source.slab;
    if (tile.end > start + source.slab)
      return source.load(frame.data(view), source.runs, tile.begin, tile.size(), made);
    const bool is_made = tile.begin - kTileLength >= std::max(start, first);
    if (!is_made) source.load(frame.data(view), source.runs, start, made_lanes(input), made);
    const int64_t lane = tile.begin - (quick_quotient(tile.begin, source.period) * source.period);
    return made + (lane * size_of(lane_type(view.dtype)));
  }

  std::byte* register_in(std::byte* scratch, const Action& action) const {
    return scratch + registers_at_ + (action.reg * kRegisterBytes);
  }

  void run_task(const Frame& frame, int64_t task, int64_t first, int64_t last) const {
    if (first >= last) return;
    const FlushSubnormals flush;
    std::byte* const scratch = frame.scratch + (task * task_bytes_);
    Tile* const values = set_up(frame, scratch);
    for (int64_t position = first, count = 0; position < last; position += count) {
      count = std::min(kTileLength, last - position);
      if (count > TileCode::kStep) count -= count % TileCode::kStep;  // so that the code can take all but the rest
      for (const auto& [value, view] : program_.streams)
        values[value].lanes = frame.data(*view) + (position * view->element_bytes());
      for (const int input : periodic_) {
        values[input].lanes =
            periodic_lanes(frame, input, scratch + made_at_[input], first, {position, position + count});
      }
      auto stage = count % TileCode::kStep == 0 ? code_.stages().begin() : code_.stages().end();
      for (size_t at = 0; at < program_.actions.size();) {
        if (stage != code_.stages().end() && stage->first == at) {
          stage->run(values, count);
          at = stage++->end;
        } else {
          if (code_.stages().empty() && position + (2 * kTileLength) <= last) fetch_ahead(values, at);
          take(program_.actions[at++], frame, task, values, {position, position + count});
        }
      }
    }
  }

  // Memory would lie idle while the actions run. So each fetches a part of the next tile, unless machine code does.
  void fetch_ahead(const Tile* values, size_t action) const {
    constexpr int64_t kLineBytes = 64;
    if (program_.actions.size() == 1) return;
    for (const auto& [value, view] : program_.fetched) {
      const int64_t lines = kTileLength * view->element_bytes() / kLineBytes;
      const Range own = share_of(lines, action, std::ssize(program_.actions));
      for (int64_t line = own.begin; line < own.end; ++line) {
        __builtin_prefetch(static_cast<const std::byte*>(values[value].lanes) + ((lines + line) * kLineBytes), 0, 2);
      }
    }
  }

  void take(const Action& action, const Frame& frame, int64_t task, Tile* values, Range tile) const {
    const auto& [a, b, c, d] = action.operands;
    const std::array operands = {values[a], values[b], values[c], values[d]};
    if (action.compute != nullptr) {
      action.compute(values[action.value].lanes, operands.data(), tile.size());
    } else if (action.load != nullptr) {
      values[action.value].lanes =
          action.load(frame.data(step_.inputs[action.value]), program_.sources[action.value].runs, tile.begin,
                      tile.size(), register_in(frame.scratch + (task * task_bytes_), action));
    } else if (action.fold != nullptr) {
      const Loop::Result& result = loop_.results[action.output];
      action.fold(totals_[totals_of_[action.output]].of(frame, task), operands.data(), tile.size(),
                  {tile.begin, result.folded, result.inner});
    } else {
      const View& view = step_.outputs[action.output];
      action.store(frame.data(view) + (tile.begin * view.element_bytes()), operands[0].lanes, tile.size());
    }
  }

  const Step& step_;
  const Loop& loop_;
  TileProgram program_;
  TileCode code_;
  ThreadPool& pool_;
  int64_t grain_ = 1;  // tasks start at multiples of it
  std::vector<int> periodic_;
  // Scratch holds, for each task, its values' tiles, its registers and the lanes that it makes once; then the totals.
  size_t registers_at_ = 0;
  std::vector<size_t> made_at_;
  size_t task_bytes_ = 0;
  std::vector<Totals> totals_;
  std::vector<size_t> totals_of_;  // each output
  size_t scratch_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> loop_kernel(const Step& step, ThreadPool& pool) {
  return std::make_unique<LoopKernel>(step, pool);
}

}  // namespace bivy::cpu
