#include "cpu/tile_program.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace bivy::cpu {
namespace {

using Action = TileProgram::Action;
using Source = TileProgram::Source;
constexpr int kNoOperand = TileProgram::kNone;

Source source_of(const View& input) {
  constexpr int64_t kLongestPeriod = 2048;
  constexpr int64_t kFewestUses = 4;
  Source source{Source::Kind::Loaded, runs_of(input),
                input.narrow ? narrow_load_function() : load_function(input.dtype)};
  if (input.dense() && !input.narrow && input.dtype == lane_type(input.dtype)) {
    source.kind = Source::Kind::Dense;
    return source;
  }
  int64_t period = 1;
  for (const Run& run : source.runs) {
    const int64_t slab = period * run.length;
    const bool pays = slab == input.size() || slab >= kFewestUses * (period + kTileLength);
    if (run.stride == 0 && period <= kLongestPeriod && pays) {
      source.kind = run.length == input.size() ? Source::Kind::Scalar : Source::Kind::Periodic;
      source.period = period;
      source.slab = slab;
    }
    period = slab;
  }
  return source;
}

class Assembler {
 public:
  Assembler(const Step& step, TileProgram& program)
      : step_(step),
        loop_(std::get<Loop>(step.work)),
        inputs_(static_cast<int>(step.inputs.size())),
        program_(program),
        actions_(program.actions) {
    for (const View& input : step.inputs) {
      ready_.push_back(program.sources.emplace_back(source_of(input)).kind != Source::Kind::Loaded);
      types_.push_back(input.dtype);
    }
    for (const Loop::Instruction& instruction : loop_.body) types_.push_back(instruction.dtype);
    uses_.resize(types_.size());
    for (const Loop::Instruction& instruction : loop_.body) {
      for (const int operand : instruction.operands) ++uses_[operand];
    }
    for (const Loop::Result& result : loop_.results) ++uses_[result.value];
  }

  void assemble() {
    // From the end back, since an instruction that its users take over needs no action of its own.
    std::vector<Action> computes;
    std::vector<Action> ends;
    ends.reserve(loop_.results.size());
    for (int output = 0; output < std::ssize(loop_.results); ++output) ends.push_back(end_of(output));
    for (int value = static_cast<int>(uses_.size()) - 1; value >= inputs_; --value) {
      if (uses_[value] > 0) computes.push_back(compute_of(value));
    }
    for (const Action& compute : std::views::reverse(computes)) {
      add(compute);
      if (const TileFunction shorten = shortening_of(compute.value)) {
        const int wide = actions_.back().value = new_value(types_[compute.value]);
        add({.compute = shorten, .value = compute.value, .operands = {wide, kNoOperand, kNoOperand, kNoOperand}});
      }
    }
    for (Action& end : ends) {
      if (end.store != nullptr ? end.operands[0] < inputs_ : is_scalar(end.operands[0]))
        end.operands[0] = copied(end.operands[0]);
      if (end.fold != nullptr) add(end);
    }
    for (const Action& end : ends) {
      if (end.store != nullptr && !write_directly(end)) add(end);
    }
    assign_registers();
  }

 private:
  const Loop::Instruction& instruction(int value) const { return loop_.body[value - inputs_]; }
  bool is_scalar(int value) const { return value < inputs_ && program_.sources[value].kind == Source::Kind::Scalar; }
  bool is_of_two_floats(int value) const {
    return value >= inputs_ && instruction(value).operands.size() == 2 &&
           types_[instruction(value).operands[0]] == DType::Float32;
  }

  // Lanes are wider than int32, so its overflow must be made to wrap. Rounding can be left to a store that reads alone.
  TileFunction shortening_of(int value) const {
    if (instruction(value).rounds && uses_[value] > 1) return rounding_function();
    const bool may_overflow = types_[value] == DType::Int32 && instruction(value).op != Op::Cast;
    return may_overflow ? tile_function(Op::Cast, DType::Int32, DType::Int32) : nullptr;
  }

  int new_value(DType dtype) {
    types_.push_back(dtype);
    return static_cast<int>(types_.size()) - 1;
  }

  Action end_of(int output) {
    const auto& [value, reduction, folded, inner] = loop_.results[output];
    Action action{.operands = {value, kNoOperand, kNoOperand, kNoOperand}, .output = output};
    if (!reduction) {
      action.store = step_.outputs[output].narrow ? narrow_store_function() : store_function(types_[value]);
      return action;
    }
    action.fold = fold_function(*reduction, types_[value]);
    if (reduction != Op::Sum || !is_of_two_floats(value) || instruction(value).op != Op::Mul || uses_[value] > 1)
      return action;
    const std::vector<int>& factors = instruction(value).operands;
    if (is_scalar(factors[0]) || is_scalar(factors[1])) return action;
    --uses_[value];
    return {.fold = fold_function(Op::Mul, DType::Float32),
            .operands = {factors[0], factors[1], kNoOperand, kNoOperand},
            .output = output};
  }

  // Two ops in one pass save a store and a load. A comparison is so cheap that each of its users may repeat it.
  Action compute_of(int value) {
    const auto& [op, dtype, operands, rounds] = instruction(value);
    Action action{.compute = tile_function(op, types_[operands.back()], dtype), .value = value};
    std::vector<int> taken = operands;
    for (int place = 0; dtype == DType::Float32 && place < std::ssize(operands); ++place) {
      const int inner = operands[place];
      if (!is_of_two_floats(inner) || (uses_[inner] > 1 && op != Op::Select)) continue;
      if (const TileFunction paired = paired_function(instruction(inner).op, op, place)) {
        action.compute = paired;
        taken.erase(taken.begin() + place);
        taken.insert(taken.begin(), instruction(inner).operands.begin(), instruction(inner).operands.end());
        if (--uses_[inner] > 0 || op == Op::Select) {
          for (const int shared : instruction(inner).operands) ++uses_[shared];
        }
        break;
      }
    }
    std::ranges::copy(taken, action.operands.begin());
    return action;
  }

  // Inputs are loaded as late as possible, which keeps few registers alive.
  void add(const Action& action) {
    for (const int operand : action.operands) {
      if (operand == kNoOperand || operand >= inputs_ || ready_[operand]) continue;
      ready_[operand] = true;
      actions_.push_back({.load = program_.sources[operand].load, .value = operand});
    }
    actions_.push_back(action);
  }

  int copied(int value) {
    const DType dtype = types_[value];
    add({.compute = tile_function(Op::StopGradient, dtype, dtype),
         .value = new_value(dtype),
         .operands = {value, kNoOperand, kNoOperand, kNoOperand}});
    return actions_.back().value;
  }

  // A result can skip its register, unless it needs converting or would overwrite an input that is still to be read.
  bool write_directly(const Action& store) {
    const View& output = step_.outputs[store.output];
    const auto maker = std::ranges::find(actions_, store.operands[0], &Action::value);
    const auto overwritten = [&](int value) {
      return value >= 0 && value < std::ssize(step_.inputs) && step_.inputs[value].buffer == output.buffer;
    };
    const auto reads_it = [&](const Action& later) { return std::ranges::any_of(later.operands, overwritten); };
    const bool converts = output.narrow || output.dtype != lane_type(output.dtype);
    if (converts || std::any_of(maker + 1, actions_.end(), reads_it)) return false;
    maker->output = store.output;
    return true;
  }

  void assign_registers() {
    program_.values = static_cast<int>(types_.size());
    std::vector<const Action*> last_reader(types_.size());
    for (const Action& action : actions_) {
      for (const int operand : action.operands) {
        if (operand != kNoOperand) last_reader[operand] = &action;
      }
    }
    std::vector<int> register_of(types_.size(), kNoOperand);
    std::vector<int> vacant;
    for (Action& action : actions_) {
      // Taken before the operands' are freed, because a cast's lanes may be wider than its operand's.
      if (action.value != kNoOperand && action.output == kNoOperand) {
        if (vacant.empty()) vacant.push_back(program_.registers++);
        action.reg = register_of[action.value] = vacant.back();
        vacant.pop_back();
      }
      for (const int operand : action.operands) {
        if (operand == kNoOperand || last_reader[operand] != &action || register_of[operand] == kNoOperand) continue;
        vacant.push_back(std::exchange(register_of[operand], kNoOperand));
      }
    }
  }

  const Step& step_;
  const Loop& loop_;
  int inputs_;
  TileProgram& program_;
  std::vector<Action>& actions_;
  std::vector<DType> types_;  // of each value
  std::vector<int> uses_;
  std::vector<bool> ready_;  // of each input
};

}  // namespace

TileProgram::TileProgram(const Step& step) { Assembler(step, *this).assemble(); }

}  // namespace bivy::cpu
