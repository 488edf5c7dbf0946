#pragma once

#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace bivy {

/// A node that is being checked, as its shape rule sees it.
struct Draft {
  const Graph& graph;
  const Node& node;

  const Type& in(size_t index) const { return graph.type(node.inputs[index]); }
  /// Unless `holds`, throws an error that gives the op, the `rule` and the actual types.
  void require(bool holds, std::string_view rule) const;
  /// An integer attribute that must lie in [0, limit).
  size_t index(std::string_view attribute, size_t limit) const;
};

/// A node on the way back, as its gradient rule sees it.
struct Backward {
  /// The node's output.
  Value y;
  /// The loss's gradient with respect to it.
  Value dy;
  /// The input whose gradient is wanted.
  size_t wanted;

  Value x(size_t index = 0) const { return y.operand(index); }
};

/// The same for a node with several outputs.
struct JointBackward {
  /// Its first output.
  Value y;
  /// By output, of those that the loss depends on.
  std::map<size_t, Value> dys;
  /// In order.
  std::vector<size_t> wanted;
};

/// What passes need to know about an op without knowing which op it is.
enum class Form : uint8_t {
  Source,       ///< has no inputs
  Elementwise,  ///< inputs and output have one shape, and each element depends on its own position only
  Reduction,    ///< folds `count` axes from `axis` on, leaving them with length 1
  View,         ///< rearranges elements, so strides can express it
  Collective,   ///< talks to the other workers
  Other,
};

struct Primitive {
  static constexpr int kAnyArity = -1;

  Op op;
  /// As graph files spell it.
  std::string_view name;
  Form form;
  int arity;
  std::vector<Type> (*infer)(const Draft&);
  /// Null when no gradient flows. Asked only about floating-point inputs.
  Value (*gradient)(const Backward&) = nullptr;
  /// In its place, a rule that gives the gradients of all the wanted inputs at once.
  std::map<size_t, Value> (*joint_gradient)(const JointBackward&) = nullptr;
};

const std::vector<Primitive>& primitives();
inline const Primitive& primitive(Op op) { return primitives()[static_cast<size_t>(op)]; }
std::vector<Type> infer_types(const Graph& graph, const Node& node);

/// The shape of `take`'s result, which is also that of a scatter's updates.
Shape taken_shape(const Shape& table, const Shape& ids, size_t axis, size_t batch_axes);
/// What a back end does about an id that is not one of a table's rows.
[[noreturn]] void refuse_id(std::string_view scope, int64_t id, int64_t rows);

// One file defines each family.
std::vector<Primitive> source_primitives();
std::vector<Primitive> elementwise_primitives();
std::vector<Primitive> layout_primitives();
std::vector<Primitive> reducing_primitives();
std::vector<Primitive> indexing_primitives();
std::vector<Primitive> convolution_primitives();
std::vector<Primitive> solving_primitives();
std::vector<Primitive> control_primitives();

}  // namespace bivy
