#pragma once

#include <optional>

#include "xla/module.h"
#include "xla/writer.h"

// What the files that write a module share. A length that is known only at run time stands at its bound, and whatever
// lies beyond it is masked out where it would count.
namespace bivy::xla {

struct Lowering {
  struct RunTimeLength {
    /// An i64 scalar.
    Ssa length;
    int64_t bound = 0;
  };

  Extents extents(const Shape& shape) const;
  Ssa type_of(const Type& type) const { return {element_of(type.dtype), extents(type.shape)}; }
  /// As an i64 scalar.
  Ssa length(const Dim& dim);
  /// Which elements of a tensor of this shape are there in this run. Nothing if all are.
  std::optional<Ssa> present(const Shape& shape);

  /// Writes the nodes that `roots` need, but for those that `values` has already.
  void write(const Graph& graph, const std::vector<Value>& roots, std::map<Port, Ssa>& values);

  ModuleOptions options;
  Writer w;
  std::map<std::string, RunTimeLength, std::less<>> lengths;
  std::vector<Module::Lookup> lookups;
  /// Those that are to be arguments.
  std::vector<std::pair<Ssa, Tensor>> constants;
  /// See Module.
  Ssa fault;
};

/// A node, with the values of its inputs.
struct Use {
  const Graph& graph;
  const Node& node;
  Ssas in;

  const Shape& shape_in(size_t index) const { return graph.type(node.inputs[index]).shape; }
};

Ssa lower_elementwise(Writer& w, const Use& use);
Ssa lower_layout(Lowering& lowering, const Use& use);
Ssa lower_product(Lowering& lowering, const Use& use);
/// For take and the scatters. A scatter changes nothing if the i1 scalar `cancelled` is true.
Ssa lower_lookup(Lowering& lowering, const Use& use, const std::optional<Ssa>& cancelled = std::nullopt);
Ssas lower_unique(Lowering& lowering, const Use& use);
Ssa lower_argsort(Lowering& lowering, const Use& use);
Ssas lower_scan(Lowering& lowering, const Use& use);
Ssas lower_cond(Lowering& lowering, const Use& use);

}  // namespace bivy::xla
