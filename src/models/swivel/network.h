#pragma once

#include "models/swivel/grid.h"

namespace bivy::models::swivel {

/// The two tables.
inline constexpr const char* kRowVectors = "row_embedding";
inline constexpr const char* kColumnVectors = "col_embedding";

// The inputs. The batch counts shards.
inline constexpr const char* kRowIds = "rows";
inline constexpr const char* kColumnIds = "columns";
inline constexpr const char* kCounts = "counts";
/// Their sum for a cell is ln(r + 1) + ln(c + 1) - ln(T + 1).
inline constexpr const char* kRowBiases = "row_biases";
inline constexpr const char* kColumnBiases = "column_biases";

/// Its output estimates each cell's pointwise mutual information. Its loss is the mean of the shards' sums.
Graph network(const Grid& grid, int64_t dim);

}  // namespace bivy::models::swivel
