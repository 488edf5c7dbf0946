#pragma once

#include <array>
#include <vector>

#include "compile/plan.h"
#include "cpu/tile.h"

namespace bivy::cpu {

/// A loop as the actions to take on each tile, with its values assigned to a few registers: tiles of scratch memory.
struct TileProgram {
  struct Action {
    enum class Kind : uint8_t {
      Load,     ///< `value` from the step's input of the same number
      Compute,  ///< `value`, straight into output `output` if there is one
      Fold,     ///< operand 0 into output `output`
      Store,    ///< operand 0 to output `output`
    };
    static constexpr int kNone = -1;

    Kind kind;
    int value = kNone;
    std::array<int, 3> operands = {kNone, kNone, kNone};
    int output = kNone;
    int reg = kNone;
    TileFunction compute = nullptr;
    FoldFunction fold = nullptr;
  };

  explicit TileProgram(const Step& step);

  std::vector<Action> actions;
  /// Of each input. Those with a single element are loaded once, before the first tile.
  std::vector<std::vector<Run>> runs;
  std::vector<int> scalars;
  int values = 0;
  int registers = 0;
};

}  // namespace bivy::cpu
