#include "cpu/tile_program.h"

#include <algorithm>
#include <utility>

namespace bivy::cpu {
namespace {

using Action = TileProgram::Action;
using Kind = Action::Kind;

class Assembler {
 public:
  Assembler(const Step& step, TileProgram& program) : step_(step), program_(program), actions_(program.actions) {
    for (const View& input : step.inputs) {
      const std::vector<Run>& runs = program.runs.emplace_back(runs_of(input));
      const bool scalar = input.size() > 0 && runs.size() == 1 && runs[0].stride == 0;
      if (scalar) program.scalars.push_back(static_cast<int>(types_.size()));
      loaded_.push_back(scalar);
      types_.push_back(input.dtype);
    }
  }

  void assemble(const Loop& loop) {
    std::vector<int> renamed(types_.size());
    for (int value = 0; value < std::ssize(renamed); ++value) renamed[value] = value;
    for (const Loop::Instruction& instruction : loop.body) {
      std::vector<int> operands = instruction.operands;
      for (int& operand : operands) operand = renamed[operand];
      int value = compute(instruction.op, instruction.dtype, operands);
      // Lanes are wider than int32, so its overflow must be made to wrap.
      if (instruction.dtype == DType::Int32 && instruction.op != Op::Cast)
        value = compute(Op::Cast, DType::Int32, {value});
      renamed.push_back(value);
    }
    std::vector<Action> stores;
    for (int output = 0; output < std::ssize(loop.results); ++output) {
      int value = renamed[loop.results[output].value];
      const std::optional<Op> reduction = loop.results[output].reduction;
      if (reduction ? std::ranges::count(program_.scalars, value) > 0 : value < std::ssize(loaded_)) {
        value = compute(Op::StopGradient, types_[value], {value});
      }
      Action action{.kind = reduction ? Kind::Fold : Kind::Store, .output = output};
      action.operands[0] = use(value);
      if (reduction) action.fold = fold_function(*reduction, types_[value]);
      (reduction ? actions_ : stores).push_back(action);
    }
    for (const Action& store : stores) {
      if (!write_directly(store)) actions_.push_back(store);
    }
    assign_registers();
  }

 private:
  // Inputs are loaded as late as possible, which keeps few registers alive.
  int use(int value) {
    if (value < std::ssize(loaded_) && !loaded_[value]) {
      loaded_[value] = true;
      actions_.push_back({.kind = Kind::Load, .value = value});
    }
    return value;
  }

  int compute(Op op, DType dtype, const std::vector<int>& operands) {
    Action action{.kind = Kind::Compute, .value = static_cast<int>(types_.size())};
    std::ranges::transform(operands, action.operands.begin(), [&](int operand) { return use(operand); });
    action.compute = tile_function(op, types_[operands.back()], dtype);
    actions_.push_back(action);
    types_.push_back(dtype);
    return action.value;
  }

  // A result can skip its register, unless it needs converting or would overwrite an input that is still to be read.
  bool write_directly(const Action& store) {
    const View& output = step_.outputs[store.output];
    const auto maker = std::ranges::find(actions_, store.operands[0], &Action::value);
    const auto overwritten = [&](int value) {
      return value >= 0 && value < std::ssize(step_.inputs) && step_.inputs[value].buffer == output.buffer;
    };
    const auto reads_it = [&](const Action& later) { return std::ranges::any_of(later.operands, overwritten); };
    if (output.dtype != lane_type(output.dtype) || std::any_of(maker + 1, actions_.end(), reads_it)) return false;
    maker->output = store.output;
    return true;
  }

  void assign_registers() {
    program_.values = static_cast<int>(types_.size());
    std::vector<const Action*> last_reader(types_.size());
    for (const Action& action : actions_) {
      for (const int operand : action.operands) {
        if (operand != Action::kNone) last_reader[operand] = &action;
      }
    }
    std::vector<int> register_of(types_.size(), Action::kNone);
    std::vector<int> vacant;
    for (Action& action : actions_) {
      // Taken before the operands' are freed, because a cast's lanes may be wider than its operand's.
      if (action.value != Action::kNone && action.output == Action::kNone) {
        if (vacant.empty()) vacant.push_back(program_.registers++);
        action.reg = register_of[action.value] = vacant.back();
        vacant.pop_back();
      }
      for (const int operand : action.operands) {
        if (operand == Action::kNone || last_reader[operand] != &action || register_of[operand] == Action::kNone)
          continue;
        vacant.push_back(std::exchange(register_of[operand], Action::kNone));
      }
    }
  }

  const Step& step_;
  TileProgram& program_;
  std::vector<Action>& actions_;
  std::vector<DType> types_;  // of each value
  std::vector<bool> loaded_;  // of each input
};

}  // namespace

TileProgram::TileProgram(const Step& step) { Assembler(step, *this).assemble(std::get<Loop>(step.work)); }

}  // namespace bivy::cpu
