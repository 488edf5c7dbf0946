#include "cpu/tile_program.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "cpu/tile_trace.h"

namespace bivy::cpu {
namespace {

using Action = TileProgram::Action;
using Formula = TileProgram::Formula;
using Source = TileProgram::Source;
constexpr int kNoOperand = TileProgram::kNone;

Source source_of(const View& input) {
  constexpr int64_t kLongestPeriod = 2048;
  constexpr int64_t kFewestUses = 4;
  Source source{Source::Kind::Loaded, runs_of(input),
                input.narrow ? narrow_load_function() : load_function(input.dtype)};
  if (input.dense() && input.dtype == lane_type(input.dtype)) {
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

std::optional<Formula> formula_of(Op op, DType operand, DType result) {
  if (op == Op::Cast && result == DType::Float32) op = Op::StopGradient;  // a bool's lanes are floats already
  return is_integer(operand) || !TileTrace::knows(op) ? std::nullopt : std::optional(Formula{.op = op});
}

Action unary_action(TileFunction function, std::optional<Formula> formula, int operand, int value) {
  return {.compute = function,
          .value = value,
          .operands = {operand, kNoOperand, kNoOperand, kNoOperand},
          .formula = formula};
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
      const int number = static_cast<int>(types_.size());
      const Source::Kind kind = program.sources.emplace_back(source_of(input)).kind;
      if (kind == Source::Kind::Dense) program.streams.push_back({number, &input});
      const bool needs_action = kind == Source::Kind::Loaded || (kind == Source::Kind::Dense && input.narrow);
      lanes_of_.push_back(needs_action ? kNoOperand : number);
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
      shorten(compute.value);
    }
    for (Action& end : ends) {
      const int value = end.operands[0];
      if (end.store != nullptr ? value < inputs_ : program_.is_scalar(value)) end.operands[0] = copied(value);
      if (end.fold != nullptr) add(end);
    }
    gather_formulas();
    for (const Action& end : ends) {
      if (end.store != nullptr && !write_directly(end)) add(end);
    }
    assign_registers();
  }

 private:
  const Loop::Instruction& instruction(int value) const { return loop_.body[value - inputs_]; }
  bool is_of_two_floats(int value) const {
    return value >= inputs_ && instruction(value).operands.size() == 2 &&
           types_[instruction(value).operands[0]] == DType::Float32;
  }

  // Lanes are wider than int32, so its overflow must be made to wrap. Rounding can be left to a store that reads alone.
  void shorten(int value) {
    const bool rounds = instruction(value).rounds && uses_[value] > 1;
    if (!rounds && (types_[value] != DType::Int32 || instruction(value).op == Op::Cast)) return;
    const int wide = actions_.back().value = new_value(types_[value]);
    add(rounds ? unary_action(rounding_function(), Formula{Formula::Kind::Round}, wide, value)
               : unary_action(tile_function(Op::Cast, DType::Int32, DType::Int32), std::nullopt, wide, value));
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
    if (program_.is_scalar(factors[0]) || program_.is_scalar(factors[1])) return action;
    --uses_[value];
    return {.fold = fold_function(Op::Mul, DType::Float32),
            .operands = {factors[0], factors[1], kNoOperand, kNoOperand},
            .output = output};
  }

  // Two ops in one pass save a store and a load. A comparison is so cheap that each of its users may repeat it.
  Action compute_of(int value) {
    const auto& [op, dtype, operands, rounds] = instruction(value);
    const DType operand = types_[operands.back()];
    Action action{
        .compute = tile_function(op, operand, dtype), .value = value, .formula = formula_of(op, operand, dtype)};
    std::vector<int> taken = operands;
    for (int place = 0; dtype == DType::Float32 && place < std::ssize(operands); ++place) {
      const int inner = operands[place];
      if (!is_of_two_floats(inner) || (uses_[inner] > 1 && op != Op::Select)) continue;
      if (const TileFunction paired = paired_function(instruction(inner).op, op, place)) {
        action.compute = paired;
        action.formula = {.op = op, .inner = instruction(inner).op, .place = place};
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

  // An input that needs loading or widening gets its action with its first reader.
  void add(Action action) {
    for (int& operand : action.operands) {
      if (operand == kNoOperand || operand >= inputs_) continue;
      if (lanes_of_[operand] == kNoOperand) {
        const Source& source = program_.sources[operand];
        actions_.push_back(
            source.kind == Source::Kind::Loaded
                ? Action{.load = source.load, .value = operand}
                : unary_action(widening_function(), Formula{Formula::Kind::Widen}, operand, new_value(DType::Float32)));
        lanes_of_[operand] = actions_.back().value;
      }
      operand = lanes_of_[operand];
    }
    actions_.push_back(action);
  }

  int copied(int value) {
    const DType dtype = types_[value];
    const int copy = new_value(dtype);
    add(unary_action(tile_function(Op::StopGradient, dtype, dtype), formula_of(Op::StopGradient, dtype, dtype), value,
                     copy));
    return copy;
  }

  // Actions with formulas go in the odd rounds and the rest in the even ones, each as early as its operands allow.
  void gather_formulas() {
    std::vector<int> made_in(types_.size());
    const auto round_of = [&](const Action& action) {
      int round = 0;
      for (const int operand : action.operands) {
        if (operand != kNoOperand) round = std::max(round, made_in[operand]);
      }
      return round + ((round % 2 == 1) == action.formula.has_value() ? 0 : 1);
    };
    for (const Action& action : actions_) {
      if (action.value != kNoOperand) made_in[action.value] = round_of(action);
    }
    std::ranges::stable_sort(actions_, {}, round_of);
  }

  // A result can skip its register, unless it is a bool or an int32, or would overwrite an input that is still to be
  // read.
  bool write_directly(const Action& store) {
    const View& output = step_.outputs[store.output];
    auto maker = std::ranges::find(actions_, store.operands[0], &Action::value);
    const auto overwritten = [&](int value) {
      return value >= 0 && value < std::ssize(step_.inputs) && step_.inputs[value].buffer == output.buffer;
    };
    const auto reads_it = [&](const Action& later) { return std::ranges::any_of(later.operands, overwritten); };
    if (output.dtype != lane_type(output.dtype) || std::any_of(maker + 1, actions_.end(), reads_it)) return false;
    if (output.narrow) {
      maker = actions_.insert(maker + 1, unary_action(narrowing_function(), Formula{Formula::Kind::Narrow},
                                                      maker->value, new_value(DType::Float32)));
    }
    maker->output = store.output;
    program_.streams.push_back({maker->value, &output});
    return true;
  }

  void assign_registers() {
    program_.values = static_cast<int>(types_.size());
    std::vector<size_t>& last_readers = program_.last_readers;
    last_readers.resize(types_.size());
    for (size_t at = 0; at < actions_.size(); ++at) {
      for (const int operand : actions_[at].operands) {
        if (operand != kNoOperand) last_readers[operand] = at;
      }
    }
    std::vector<int> register_of(types_.size(), kNoOperand);
    std::vector<int> vacant;
    for (size_t at = 0; at < actions_.size(); ++at) {
      Action& action = actions_[at];
      // Taken before the operands' are freed, because a cast's lanes may be wider than its operand's.
      if (action.value != kNoOperand && action.output == kNoOperand) {
        if (vacant.empty()) vacant.push_back(program_.registers++);
        action.reg = register_of[action.value] = vacant.back();
        vacant.pop_back();
      }
      for (const int operand : action.operands) {
        if (operand == kNoOperand || last_readers[operand] != at || register_of[operand] == kNoOperand) continue;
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
  std::vector<int> lanes_of_;  // for each input, the value that has its lanes, once there is one
};

}  // namespace

TileProgram::TileProgram(const Step& step) {
  Assembler(step, *this).assemble();
  for (const Stream& stream : streams) {
    const auto is_same = [&](const Stream& other) {
      return other.view->buffer == stream.view->buffer && other.view->offset == stream.view->offset;
    };
    if (stream.view->dtype == DType::Float32 && std::ranges::none_of(fetched, is_same)) fetched.push_back(stream);
  }
}

}  // namespace bivy::cpu
