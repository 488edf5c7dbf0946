#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "compile/view.h"

namespace bivy {

struct Buffer {
  enum class Kind : uint8_t { Temporary, Feed, Variable, Constant };

  Kind kind = Kind::Temporary;
  size_t bytes = 0;
  /// Of a feed or a variable.
  std::string name;
  Tensor constant;
  /// Of a temporary, in the plan's arena.
  size_t offset = 0;
};

/// Elementwise ops and reductions, fused. Element i of every input, whatever its shape, goes through the whole body.
/// Values are numbered: first the step's inputs, then the body's instructions.
struct Loop {
  struct Instruction {
    Op op;
    DType dtype;
    std::vector<int> operands;
    /// Its value is rounded to bfloat16 before anything reads it.
    bool rounds = false;
  };
  /// What goes to one of the step's outputs: a value, or its Sum or Max.
  struct Result {
    int value;
    std::optional<Op> reduction;
    /// A reduction sees the elements as [outer, folded, inner].
    int64_t folded = 1;
    int64_t inner = 1;
  };

  std::vector<Instruction> body;
  std::vector<Result> results;
};

struct Plan;

/// A loop that changes some distinct rows of tables where they lie, in place of takes, a loop and scatters. Its step's
/// outputs are the tables. Its inputs are the same tables, the loop's other inputs, and last the rows' ids. The loop's
/// first inputs, and its results, are the tables' rows.
struct RowUpdate {
  Loop loop;
};

/// Steps that run on one part of their rows after another, so that what one makes is still in the cache for the next.
/// No part depends on another, so threads take them without waiting for each other.
struct Band {
  int64_t parts = 1;
  /// What runs on each part. Its first buffers stand for the step's inputs, and the next for its outputs.
  std::shared_ptr<const Plan> part;
  /// For each of those buffers, how many bytes further it begins with each part.
  std::vector<int64_t> shifts;
};

/// One kernel's work. Outputs are dense. An output may share memory with an input that is dense and of its own size,
/// in a loop; with the first input, in a scatter or an all-reduce; and with its own table, in a row update.
struct Step {
  std::variant<Loop, Node, Band, RowUpdate> work;
  std::vector<View> inputs;
  std::vector<View> outputs;
  /// See Group::applies.
  bool applies = false;
  /// The layer that it is put down to in a profile.
  std::string scope;

  bool is(Op op) const { return std::holds_alternative<Node>(work) && std::get<Node>(work).op == op; }
  bool is_collective() const { return is(Op::AllReduce) || is(Op::AllGather); }
  bool is_convolution() const { return is(Op::Convolution) || is(Op::ConvolutionInput) || is(Op::ConvolutionWeight); }
  bool is_product() const { return is(Op::Matmul) || is_convolution(); }
};

/// A program for given shapes: steps in dependency order, over memory that is laid out beforehand.
struct Plan {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  /// Dense, in temporaries that last until the next run.
  std::vector<View> fetches;
  size_t arena_bytes = 0;
  int live_lengths = 0;
  /// Whether some steps run twice so that the arena stays within a limit.
  bool recomputes_to_fit = false;
};

/// A step that copies one view's elements to another.
Step copy_step(const View& from, const View& to, bool applies);

}  // namespace bivy
