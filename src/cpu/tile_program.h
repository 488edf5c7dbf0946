#pragma once

#include <array>
#include <optional>
#include <vector>

#include "compile/plan.h"
#include "cpu/tile.h"

namespace bivy::cpu {

/// A loop as the actions to take on each tile, with its values assigned to a few registers: tiles of scratch memory.
struct TileProgram {
  static constexpr int kNone = -1;

  /// How an input's lanes are found.
  struct Source {
    enum class Kind : uint8_t {
      Dense,     ///< where they lie
      Scalar,    ///< made once
      Periodic,  ///< made once in each slab, for a period and a tile, as a bias's are
      Loaded,    ///< by an action
    };

    Kind kind;
    std::vector<Run> runs;
    LoadFunction load;
    int64_t period = 1;
    /// How many elements go by before the period's own change, as an image's statistics do with the next image.
    int64_t slab = 1;
  };

  /// A value whose lanes lie in a tensor, and so move on with each tile.
  struct Stream {
    int value;
    const View* view;
  };

  /// What an action does, if it is arithmetic on floats that can be traced: see TileTrace.
  struct Formula {
    enum class Kind : uint8_t { Op, Widen, Narrow, Round };

    Kind kind = Kind::Op;
    Op op = Op::StopGradient;
    /// As in `paired_function`.
    std::optional<Op> inner;
    int place = 0;
  };

  /// Exactly one function is set. `load` makes `value` from the input of that number; `compute` makes it from the
  /// operands, straight into `output` if there is one; `fold` and `store` take the operands to `output`.
  struct Action {
    LoadFunction load = nullptr;
    TileFunction compute = nullptr;
    FoldFunction fold = nullptr;
    StoreFunction store = nullptr;
    int value = kNone;
    std::array<int, 4> operands = {kNone, kNone, kNone, kNone};
    int output = kNone;
    int reg = kNone;
    std::optional<Formula> formula;
  };

  explicit TileProgram(const Step& step);

  bool is_scalar(int value) const { return value < std::ssize(sources) && sources[value].kind == Source::Kind::Scalar; }

  std::vector<Source> sources;
  std::vector<Stream> streams;
  /// Those whose next tile is worth fetching ahead: the floats, and of an input and the result that replaces it only
  /// one.
  std::vector<Stream> fetched;
  /// Those with formulas follow each other as far as they can.
  std::vector<Action> actions;
  /// For each value, the last action that reads it.
  std::vector<size_t> last_readers;
  int values = 0;
  int registers = 0;
};

}  // namespace bivy::cpu
