#include "compile/row_updates.h"

#include <algorithm>
#include <map>

namespace bivy {
namespace {

class RowFuser {
 public:
  explicit RowFuser(Lowered& lowered) : steps_(lowered.plan.steps), readers_(lowered.readers()), gone_(steps_.size()) {
    for (size_t at = 0; at < steps_.size(); ++at) {
      const Step& step = steps_[at];
      const bool scatters = step.is(Op::ScatterSet) && std::get<Node>(step.work).attributes.contains("distinct");
      if ((!scatters && !step.is(Op::Take)) || std::get<Node>(step.work).get<int64_t>("axis") != 0) continue;
      const View& rows = scatters ? step.inputs[2] : step.outputs[0];
      const bool of_variable = lowered.plan.buffers[step.inputs[0].buffer].kind == Buffer::Kind::Variable;
      if (of_variable && readers_[rows.buffer] == 1) (scatters ? scatter_of_ : take_of_)[rows.buffer] = at;
    }
  }

  void run() {
    for (Step& step : steps_) {
      if (step.applies && std::holds_alternative<Loop>(step.work)) fuse(step);
    }
    std::vector<Step> kept;
    for (size_t at = 0; at < steps_.size(); ++at) {
      if (!gone_[at]) kept.push_back(std::move(steps_[at]));
    }
    steps_ = std::move(kept);
  }

 private:
  // Which of the loop's inputs is the rows that `scatter` replaces.
  std::optional<int> old_rows(const Step& loop, const Step& scatter) const {
    for (int input = 0; input < std::ssize(loop.inputs); ++input) {
      const auto found = take_of_.find(loop.inputs[input].buffer);
      if (found == take_of_.end()) continue;
      const Step& take = steps_[found->second];
      if (take.outputs[0] == loop.inputs[input] && take.inputs[0] == scatter.inputs[0] &&
          take.inputs[1] == scatter.inputs[1])
        return input;
    }
    return std::nullopt;
  }

  void fuse(Step& step) {
    const Loop& loop = std::get<Loop>(step.work);
    if (loop.body.empty()) return;
    Step fused{.applies = true, .scope = step.scope};
    std::vector<int> order;  // of the loop's inputs, with the tables' rows first
    std::optional<View> ids;
    for (const View& output : step.outputs) {
      const auto found = scatter_of_.find(output.buffer);
      if (found == scatter_of_.end()) return;
      const Step& scatter = steps_[found->second];
      const std::optional<int> input = old_rows(step, scatter);
      if (!input || scatter.inputs[2] != output || scatter.inputs[1] != ids.value_or(scatter.inputs[1])) return;
      if (std::ranges::count(order, *input) > 0) return;
      ids = scatter.inputs[1];
      order.push_back(*input);
      fused.inputs.push_back(scatter.inputs[0]);
      fused.outputs.push_back(scatter.outputs[0]);
    }
    const auto by_rows = [&](const View& view) {
      return view.shape == step.outputs[0].shape && view.live == ids->live;
    };
    if (!std::ranges::all_of(step.inputs, by_rows) || !std::ranges::all_of(step.outputs, by_rows)) return;

    for (const int input : order) gone_[take_of_.at(step.inputs[input].buffer)] = true;
    for (const View& output : step.outputs) gone_[scatter_of_.at(output.buffer)] = true;
    for (int input = 0; input < std::ssize(step.inputs); ++input) {
      if (std::ranges::count(order, input) > 0) continue;
      order.push_back(input);
      fused.inputs.push_back(step.inputs[input]);
    }
    fused.inputs.push_back(*ids);
    fused.work = RowUpdate{reordered(loop, order)};
    step = std::move(fused);
  }

  static Loop reordered(Loop loop, const std::vector<int>& order) {
    for (Loop::Instruction& instruction : loop.body) {
      for (int& operand : instruction.operands) {
        if (operand < std::ssize(order)) operand = static_cast<int>(std::ranges::find(order, operand) - order.begin());
      }
    }
    return loop;
  }

  std::vector<Step>& steps_;
  std::vector<int> readers_;
  std::vector<bool> gone_;
  // Steps, by the buffer of their rows.
  std::map<int, size_t> take_of_;
  std::map<int, size_t> scatter_of_;
};

}  // namespace

void fuse_row_updates(Lowered& lowered) { RowFuser(lowered).run(); }

}  // namespace bivy
