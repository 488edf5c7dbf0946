#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace bivy::xla {

/// A graph as the StableHLO function `main`.
struct Module {
  /// An op that follows ids.
  struct Lookup {
    std::string scope;
    int64_t rows;
  };

  std::string text;
  /// The names of its arguments, which are the graph's inputs, and of its results, which are the outputs.
  std::vector<std::string> arguments;
  std::vector<std::string> results;
  /// The values of further arguments, which come after those.
  std::vector<Tensor> constants;
  /// If there are any, there is one more result of two int64s. The first is 0, or one more than the place of a lookup
  /// that was given an id out of range. The second is that id.
  std::vector<Lookup> lookups;
};

struct ModuleOptions {
  /// Matrix products and convolutions round their operands to bfloat16.
  bool bfloat16 = false;
  /// Without this there are no lookups, and an id out of range stands for the nearest row.
  bool checks_ids = true;
  /// An output that has an input's name takes over its memory, and stays as it was if an id is out of range.
  bool donates = true;
  /// Large constants, such as a trained model's weights, are arguments. Modules then share one copy of each.
  bool passes_constants = false;
};

/// Whether `module_of` can write the node.
bool has_lowering(const Node& node);

/// The graph has no variables and no named lengths but those of `unique`.
Module module_of(const Graph& graph, const ModuleOptions& options);

}  // namespace bivy::xla
