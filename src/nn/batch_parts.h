#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

// A loss that is worked out on one part of a batch at a time. Rows may meet only in totals: sums over rows, and the
// number of rows.
namespace bivy::optim {

/// How the rows of a batch come together in a loss. Layers are given by their scopes.
struct RowUse {
  /// A layer in which one row's result depends on other rows, as with in-batch negatives. Batch norm does not count.
  std::optional<std::string> mixing_layer;
  std::optional<std::string> batch_norm;
  /// The loss is a weighted sum of the totals that depend on parameters. A root of a mean, or a Dice ratio, is not.
  bool is_linear = true;
};

RowUse row_use(const Value& loss);

struct PartLoss {
  struct Total {
    /// Must hold the sum of `of_part` over all the parts, before any part's loss is worked out.
    Value variable;
    Value of_part;
  };

  /// Its mean over the parts, weighted by their rows, has the value and the gradient of the whole batch's loss.
  Value loss;
  std::vector<Total> totals;
};

/// Adds that to the loss's graph, with its draws counted from kFirstRow. A loss that mixes rows has no such form, and
/// is given as it is.
PartLoss part_loss(const Value& whole_loss);

/// An int64 variable: where a part's rows begin in the whole batch.
inline constexpr const char* kFirstRow = "batch/first_row";

/// The positions of a random draw, counted from kFirstRow. A part then draws what the whole batch would for its rows,
/// if they are the draw's first axis.
Value from_first_row(const Value& positions);

}  // namespace bivy::optim
