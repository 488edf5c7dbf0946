#pragma once

#include <functional>
#include <span>

#include "graph/ops.h"
#include "onnx/model_file.h"

namespace bivy::onnx {

class Workspace;

/// What a name in the file stands for: a tensor, a sequence of tensors, or an optional input that is left out.
struct Item {
  Item() = default;
  /// Without `type`, it has the element type of the node's first input that Bivy keeps in the same way.
  Item(const Value& tensor, Element type = Element::Undefined) : value(tensor), element(type) {}
  explicit Item(std::vector<Value> tensors) : sequence(std::move(tensors)) {}

  std::optional<Value> value;
  std::optional<std::vector<Value>> sequence;
  Element element = Element::Undefined;
};

/// A node's outputs. Optional ones may be left off the end.
struct Results : std::vector<Item> {
  using std::vector<Item>::vector;
  Results(const Value& only) : std::vector<Item>{Item(only)} {}
};

/// A node that is being turned into primitives, as its operator sees it.
class Call {
 public:
  using Nested = std::function<Results(const FileGraph&, const std::vector<Item>&)>;

  Call(Workspace& workspace, const FileNode& node, std::vector<Item> inputs, Nested nested)
      : workspace_(workspace), node_(node), inputs_(std::move(inputs)), nested_(std::move(nested)) {}

  Workspace& workspace() const { return workspace_; }
  const Graph& graph() const;
  const FileNode& node() const { return node_; }
  int version() const { return node_.version; }
  /// Whether the file names that output.
  bool wants(size_t output) const { return output < node_.outputs.size() && !node_.outputs[output].empty(); }

  const std::vector<Item>& items() const { return inputs_; }
  bool has(size_t input) const { return input < inputs_.size() && inputs_[input].value; }
  const Value& in(size_t input = 0) const;
  std::vector<Value> all() const;
  const std::vector<Value>& sequence(size_t input) const;

  // The elements of an input that must be known before the model runs. Only lengths may name the batch.
  Shape lengths(size_t input) const;
  Dim length(size_t input) const;
  Extents whole_numbers(size_t input) const;
  int64_t whole_number(size_t input) const;
  std::vector<double> numbers(size_t input) const;
  double number(size_t input) const;
  /// The one element of an input, if it has just one and that is known.
  std::optional<double> try_number(size_t input) const;

  // Attributes. A list that is left out is empty.
  bool given(std::string_view name) const { return node_.attributes.contains(name); }
  int64_t integer(std::string_view name) const;
  /// False when the op's form has no such attribute.
  bool flag(std::string_view name) const { return given(name) && integer(name) != 0; }
  double real(std::string_view name) const;
  std::string text(std::string_view name, std::string_view otherwise = "") const;
  /// The position of a text attribute among `choices`. The first stands for one that is left out.
  size_t choice(std::string_view name, const std::vector<std::string>& choices) const;
  Extents integers(std::string_view name) const;
  std::vector<double> reals(std::string_view name) const;
  std::vector<std::string> texts(std::string_view name) const;
  Element element(std::string_view name) const;
  Item tensor(std::string_view name) const;
  const FileGraph& subgraph(std::string_view name) const;
  /// A list that old opsets have as an attribute, and new ones as an input.
  Extents integers_or_input(std::string_view name, size_t input) const;
  /// The attribute "axis", counted from the first of the first input's axes.
  int64_t axis() const;

  /// Adds a subgraph, which sees the names around this node.
  Results run(const FileGraph& subgraph, const std::vector<Item>& inputs) const { return nested_(subgraph, inputs); }

 private:
  template <typename T>
  const T& attribute(std::string_view name) const;

  Workspace& workspace_;
  const FileNode& node_;
  std::vector<Item> inputs_;
  Nested nested_;
};

struct Operator {
  std::string_view name;
  /// Null for an op that is expanded into the function body that ONNX gives it.
  Results (*convert)(const Call&) = nullptr;
  /// Refuses the uses of such an op that its body would get wrong.
  void (*check)(const Call&) = nullptr;
};

// One file in onnx/operators defines each family.
std::span<const Operator> elementwise_operators();
std::span<const Operator> reducing_operators();
std::span<const Operator> layout_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> spatial_operators();
std::span<const Operator> layer_operators();
std::span<const Operator> control_operators();

/// Null for an op that Bivy lacks.
const Operator* find_operator(std::string_view name);

// For operators.

/// Unless `holds`, the file is at fault.
void require(bool holds, std::string_view rule);
/// Counted from the first of `rank` axes.
int64_t resolve(int64_t axis, int64_t rank);
/// Also refuses an axis that comes twice.
Extents resolve(const Extents& axes, int64_t rank);
/// `first`, `first + 1`, and so on below `end`.
Extents axes_from(int64_t first, int64_t end);
/// The length of an axis that may not be the batch.
int64_t fixed(const Dim& length);
/// Refuses a shape that no model has, before anything that large is made.
void require_sane(const Shape& shape);
/// A length as an int64 scalar.
Value length_value(const Graph& graph, const Dim& length);
Value floats(const Graph& graph, const std::vector<double>& numbers);
Value to_float(const Value& x);
/// Element `index` along `axis`, without that axis.
Value pick(const Value& x, int64_t axis, const Dim& index);
/// `x` in parts of these `lengths` along `axis`.
std::vector<Value> cut(const Value& x, int64_t axis, const Shape& lengths);
/// How many steps of this size start within `span`.
Dim steps_over(const Dim& span, int64_t step);

}  // namespace bivy::onnx
