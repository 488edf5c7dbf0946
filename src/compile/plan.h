#pragma once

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
  };
  /// What goes to one of the step's outputs: a value, or its Sum or Max.
  struct Result {
    int value;
    std::optional<Op> reduction;
  };

  std::vector<Instruction> body;
  std::vector<Result> results;
  /// The reductions see the elements as [outer, folded, inner].
  int64_t folded = 1;
  int64_t inner = 1;
};

/// One kernel's work. Outputs are dense. An output may share memory with an input that is dense and of its own size,
/// in a loop; and with the first input, in a scatter or an all-reduce.
struct Step {
  std::variant<Loop, Node> work;
  std::vector<View> inputs;
  std::vector<View> outputs;
  /// See Group::applies.
  bool applies = false;
};

/// A program for given shapes: steps in dependency order, over memory that is laid out beforehand.
struct Plan {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  /// Dense, in temporaries that last until the next run.
  std::vector<View> fetches;
  size_t arena_bytes = 0;
  int live_lengths = 0;
};

/// A step that copies one view's elements to another.
Step copy_step(const View& from, const View& to, bool applies);

}  // namespace bivy
