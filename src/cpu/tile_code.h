#pragma once

#include <memory>
#include <vector>

#include "cpu/tile_program.h"

namespace bivy::cpu {

/// Machine code for a program's runs of actions with formulas. It takes a few vectors at a time through a whole run, so
/// the values in between never leave the processor's registers. The results are the actions' own, bit for bit but
/// for which NaN they hold.
/// There is none without AVX2, or where the system refuses executable memory.
class TileCode {
 public:
  /// A tile's length must be a multiple of this.
  static constexpr int64_t kStep = 64;

  using Function = void (*)(const Tile* values, int64_t count);

  /// It stands for the actions from `first` up to `end`.
  struct Stage {
    size_t first = 0;
    size_t end = 0;
    Function run = nullptr;
  };

  TileCode() = default;
  explicit TileCode(const TileProgram& program);

  /// In the order of the actions.
  const std::vector<Stage>& stages() const { return stages_; }

 private:
  std::shared_ptr<const void> memory_;
  std::vector<Stage> stages_;
};

}  // namespace bivy::cpu
