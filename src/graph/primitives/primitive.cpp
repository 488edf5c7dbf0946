#include "graph/primitives/primitive.h"

#include <fmt/ranges.h>

#include "base/text.h"

namespace bivy {

std::string to_string(const Type& type) { return fmt::format("{}{}", name_of(type.dtype), to_string(type.shape)); }

void Draft::require(bool holds, std::string_view rule) const {
  if (holds) return;
  std::vector<std::string> given;
  given.reserve(node.inputs.size());
  for (const Port input : node.inputs) given.push_back(to_string(graph.type(input)));
  for (const auto& [name, value] : node.attributes) {
    if (const auto* shape = std::get_if<Shape>(&value)) given.push_back(name + " " + to_string(*shape));
    if (const auto* list = std::get_if<Extents>(&value)) given.push_back(name + " " + to_string(*list));
    if (const auto* number = std::get_if<int64_t>(&value)) given.push_back(fmt::format("{} {}", name, *number));
    if (const auto* text = std::get_if<std::string>(&value)) given.push_back(name + " " + quote(*text));
  }
  throw InputError("{}{}: {}, but got {}.", primitive(node.op).name,
                   node.scope.empty() ? "" : " in " + quote(node.scope), rule,
                   given.empty() ? "nothing" : fmt::to_string(fmt::join(given, ", ")));
}

size_t Draft::index(std::string_view attribute, size_t limit) const {
  const auto value = static_cast<size_t>(node.get<int64_t>(attribute));
  if (value >= limit) require(false, fmt::format("{} must be at least 0 and below {}", attribute, limit));
  return value;
}

const std::vector<Primitive>& primitives() {
  static const std::vector<Primitive> kTable = [] {
    std::vector<Primitive> table;
    for (const auto family : {source_primitives, elementwise_primitives, layout_primitives, reducing_primitives,
                              indexing_primitives, convolution_primitives, solving_primitives, control_primitives}) {
      for (const Primitive& definition : family()) {
        BIVY_CHECK(static_cast<size_t>(definition.op) == table.size());
        table.push_back(definition);
      }
    }
    return table;
  }();
  return kTable;
}

std::vector<Type> infer_types(const Graph& graph, const Node& node) {
  const Primitive& definition = primitive(node.op);
  const Draft draft{graph, node};
  const auto inputs = std::ssize(node.inputs);
  draft.require(definition.arity == Primitive::kAnyArity ? inputs > 0 : inputs == definition.arity,
                "it needs another number of inputs");
  std::vector<Type> types = definition.infer(draft);
  for (const Type& type : types) {
    draft.require(type.shape.size() <= kMostAxes, "a tensor has at most 16 axes");
    for (const Dim& dim : type.shape) draft.require(dim.fixed().value_or(0) >= 0, "a length cannot be negative");
    if (const std::optional<Extents> extents = fixed_extents(type.shape)) element_count(*extents);
  }
  return types;
}

}  // namespace bivy
