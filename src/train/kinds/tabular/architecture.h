#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "models/model.h"

namespace bivy::tabular {

/// Some networks of one shape, which share their embeddings and their gates.
struct Part {
  std::vector<int64_t> hidden;
  /// The width of each embedding.
  int64_t dim = 8;
  /// How many networks are trained side by side.
  int64_t ensemble = 1;
  std::string activation = "relu";
  double dropout = 0;
  double id_dropout = 0;
  /// Whether the architecture's crosses are among its inputs.
  bool has_crosses = false;
  /// Of the prediction.
  double share = 1;
};

/// The columns, and pairs of them, by whose values the label is averaged.
struct Crosses {
  /// Each is two positions among the layout's ids, which are the same for a single column.
  std::vector<std::array<int32_t, 2>> pairs;
  /// Those of the positions that were large categories in the first training. A part that has the crosses
  /// leaves their embeddings unused.
  std::vector<int32_t> large;
  int64_t buckets = 0;
  /// How many rows are counted, from the start of training.
  int64_t rows = 0;
};

/// How the encoded columns become the networks' inputs. The defaults are those of the models of format 1.
struct Scaling {
  /// What a value approaches as it grows. Without this, it grows as a logarithm beyond four deviations.
  double clip = 0;
  /// Whether a column's bins are divided by the root of their number, so that together they weigh as its value does.
  bool evens_bins = false;
  /// An exact value's own vector mostly learns noise, so it is made to learn slowly.
  double frequent_values = 0.1;
};

/// All that decides the tabular model's graph, beside the preprocessing.
struct Architecture {
  /// Of a model that has been built. Nothing if it is not a tabular one.
  static std::optional<Architecture> of(const models::Model& model);
  /// Gives the model its graph, and what `of` needs.
  void build(models::Model& model) const;

  /// What the names of a part's variables begin with.
  std::string prefix_of(size_t part) const;

  /// Only a tuned model has several.
  std::vector<Part> parts;
  Scaling scaling;
  Crosses crosses;
  /// The labels whose squared error is the objective, but which the networks predict as logarithms.
  std::vector<std::string> logged_labels;
};

/// The table that has a run of rows for each of the layout's ids.
inline constexpr const char* kEmbedding = "embedding.weight";

}  // namespace bivy::tabular
