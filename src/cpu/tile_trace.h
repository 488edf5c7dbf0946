#pragma once

#include <vector>

#include "cpu/tile_program.h"

namespace bivy::cpu {

/// What some actions of a program do to one vector of their lanes, instruction by instruction. All have formulas.
struct TileTrace {
  enum class Code : uint8_t {
    Copy,
    Add,
    Sub,
    Mul,
    Div,
    Sqrt,
    Min,  ///< these two give their second operand if either is NaN
    Max,
    MulAdd,
    NegMulAdd,
    IfEqual,  ///< these three compare their first two operands, and give the third or else the fourth
    IfLess,
    IfLessEqual,
    And,
    Xor,
    SubtractBits,  ///< these four are as in tile_math-inl.h
    BitsUp,
    BitsDown,
    BitsAsNumber,
    Widen,
    Narrow,
  };

  struct Operand {
    /// `number` is an earlier instruction's, a float's bits, or for the last two a value's of the program.
    enum class Kind : uint8_t { Made, Constant, Scalar, Tile };

    Kind kind;
    uint32_t number;
  };

  struct Instruction {
    Code code;
    std::vector<Operand> operands;
    /// The value whose tile gets the result, if anything beyond these actions needs it.
    int stored_as = TileProgram::kNone;
    /// Results share a slot if they are never needed at the same time.
    int slot = 0;
  };

  /// Whether an op on floats has instructions.
  static bool knows(Op op);

  TileTrace() = default;
  /// Of the actions from `first` up to `end`.
  TileTrace(const TileProgram& program, size_t first, size_t end);

  std::vector<Instruction> instructions;
  int slots = 0;
};

}  // namespace bivy::cpu
