#pragma once

#include <cstddef>
#include <cstdint>

#include "graph/node.h"

// Arithmetic on tiles: stretches of elements short enough to stay in the L1 cache. A tile's lanes are int64 for the
// integer types, and float for float32 and for bool, as 0 or 1.
namespace bivy::cpu {

inline constexpr int64_t kTileLength = 512;
/// The longest vector of any instruction set, in bytes.
inline constexpr size_t kLongestVector = 256;

constexpr DType lane_type(DType dtype) { return is_integer(dtype) ? DType::Int64 : DType::Float32; }

struct Tile {
  const void* lanes = nullptr;
  /// Lane i is lanes[i & mask]. So with a mask of 0, one vector's worth of a scalar serves as a whole tile.
  size_t mask = 0;
};

/// Writes `count` lanes to `out`, which may be where an operand lies.
using TileFunction = void (*)(void* out, const Tile* operands, size_t count);

/// An elementwise op in the best instruction set that this CPU has. `operand` is the type of its last operand.
TileFunction tile_function(Op op, DType operand, DType result);

/// Where a tile lies in a reduction over [outer, folded, inner].
struct TilePlace {
  int64_t position;
  int64_t folded;
  int64_t inner;
};

/// Folds `count` lanes into `totals`, which is [outer, inner].
using FoldFunction = void (*)(void* totals, const void* lanes, int64_t count, TilePlace place);

/// For Sum or Max.
FoldFunction fold_function(Op op, DType dtype);

/// totals[i] += a[i] * b[i]
using MultiplyAdd = void (*)(float* totals, const float* a, const float* b, size_t count);
MultiplyAdd multiply_add_function();

}  // namespace bivy::cpu
