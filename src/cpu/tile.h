#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "compile/view.h"

// Arithmetic on tiles: stretches of elements short enough to stay in the L1 cache. A tile's lanes are int64 for the
// integer types, and float for float32 and for bool, as 0 or 1.
namespace bivy::cpu {

inline constexpr int64_t kTileLength = 1024;
/// Four of the longest vectors.
inline constexpr size_t kScalarBytes = 256;

constexpr DType lane_type(DType dtype) { return is_integer(dtype) ? DType::Int64 : DType::Float32; }

struct Tile {
  void* lanes = nullptr;
  /// Lane i is lanes[i & mask]. So with a mask of 0, kScalarBytes of a scalar serve as a whole tile.
  size_t mask = SIZE_MAX;
};

/// Writes `count` lanes to `out`, which may be where an operand lies.
using TileFunction = void (*)(void* out, const Tile* operands, size_t count);

/// An elementwise op in the best instruction set that this CPU has. `operand` is the type of its last operand.
TileFunction tile_function(Op op, DType operand, DType result);

/// `outer` with its operand number `place` made by `inner`, which has two floats for operands. Those come first, and
/// then the rest of `outer`'s. It rounds as the two would apart. Null if there is no such function.
TileFunction paired_function(Op inner, Op outer, int place);

/// Where a tile lies in a reduction over [outer, folded, inner].
struct TilePlace {
  int64_t position;
  int64_t folded;
  int64_t inner;
};

/// Folds `count` lanes into `totals`, which is [outer, inner]. No operand is a scalar.
using FoldFunction = void (*)(void* totals, const Tile* operands, int64_t count, TilePlace place);

/// For Sum or Max. For Mul, the sum of two operands' products.
FoldFunction fold_function(Op op, DType dtype);

/// Gives `count` of a view's elements as lanes: where they lie if they are fit to use there, and else copied to
/// `spare`, which has room for kScalarBytes more.
using LoadFunction = void* (*)(std::byte * data, std::span<const Run> runs, int64_t first, int64_t count, void* spare);
LoadFunction load_function(DType dtype);

/// Writes lanes to dense memory of the given type.
using StoreFunction = void (*)(std::byte* data, const void* lanes, int64_t count);
StoreFunction store_function(DType dtype);

// The same for floats that are kept as bfloat16.
LoadFunction narrow_load_function();
StoreFunction narrow_store_function();
/// From dense bfloat16s to lanes, back again, and both in turn. Their operand is no scalar.
TileFunction widening_function();
TileFunction narrowing_function();
TileFunction rounding_function();

}  // namespace bivy::cpu
