#include "graph/body.h"
#include "xla/lowering.h"

namespace bivy::xla {
namespace {

Ssas write_body(Lowering& lowering, const Graph& body, const Ssas& inputs) {
  std::map<Port, Ssa> values;
  for (int id = 0; id < std::ssize(inputs); ++id) values[{id, 0}] = inputs[id];
  const std::vector<Value> roots = results_of(body);
  const auto outer_lengths = lowering.lengths;
  lowering.write(body, roots, values);
  lowering.lengths = outer_lengths;
  Ssas results;
  for (const Value& root : roots) results.push_back(values.at(root.port()));
  return results;
}

Ssas types_of(const Lowering& lowering, const Use& use) {
  const auto is_fixed = [](const Type& type) { return fixed_extents(type.shape).has_value(); };
  if (!std::ranges::all_of(use.node.types, is_fixed) ||
      !std::ranges::all_of(use.node.inputs, [&](Port input) { return is_fixed(use.graph.type(input)); })) {
    throw InputError("scan and cond cannot take a length that is known only at run time.");
  }
  Ssas types;
  for (const Type& type : use.node.types) types.push_back(lowering.type_of(type));
  return types;
}

/// `first`, and then where item `item` of `stack` begins.
Ssas with_start(Writer& w, Ssas first, const Ssa& stack, const Ssa& item) {
  first.push_back(item);
  first.insert(first.end(), stack.shape.size() - 1, w.filled(item, 0));
  return first;
}

Extents one_item(Extents stack) {
  stack[0] = 1;
  return stack;
}

Ssa item_of(Writer& w, const Ssa& stack, const Ssa& item) {
  const Extents sizes = one_item(stack.shape);
  const Ssa part = w.one("dynamic_slice", with_start(w, {stack}, stack, item), {stack.element, sizes},
                         array_attribute("slice_sizes", sizes));
  return w.reshape(part, {sizes.begin() + 1, sizes.end()});
}

Ssa with_item(Writer& w, const Ssa& stack, const Ssa& item, const Ssa& value) {
  return w.one("dynamic_update_slice", with_start(w, {stack, w.reshape(value, one_item(stack.shape))}, stack, item),
               stack);
}

}  // namespace

// The loop carries the outputs, then the fault, and last the turn.
Ssas lower_scan(Lowering& lowering, const Use& use) {
  Writer& w = lowering.w;
  const size_t states = use.node.get<int64_t>("states");
  const size_t first_whole = states + use.node.get<int64_t>("items");
  const size_t outputs = use.node.types.size();
  const size_t first_sum = outputs - use.node.get<int64_t>("sums");
  const int64_t count = use.in[states].shape[0];
  Ssas carried = types_of(lowering, use);
  for (size_t i = 0; i < outputs; ++i) carried[i] = i < states ? use.in[i] : w.filled(carried[i], 0);
  if (count == 0) return carried;
  carried.insert(carried.end(), {lowering.fault, w.filled({"i64", {}}, 0)});

  const std::string goes_on = w.region(
      carried, [&](const Ssas& now) { return Ssas{w.compare(now.back(), "LT", w.filled(now.back(), count))}; });
  const std::string body = w.region(carried, [&](const Ssas& now) {
    const Ssa& turn = now.back();
    const Ssa item =
        use.node.get<int64_t>("reverse") == 0 ? turn : w.map("subtract", {w.filled(turn, count - 1), turn});
    Ssas inputs = use.in;
    for (size_t i = 0; i < first_whole; ++i) inputs[i] = i < states ? now[i] : item_of(w, inputs[i], item);
    lowering.fault = now[outputs];
    Ssas next = write_body(lowering, *use.node.get<Subgraph>("body"), inputs);
    for (size_t i = states; i < outputs; ++i) {
      next[i] = i < first_sum ? with_item(w, now[i], item, next[i]) : w.map("add", {now[i], next[i]});
    }
    next.insert(next.end(), {lowering.fault, w.map("add", {turn, w.filled(turn, 1)})});
    return next;
  });
  Ssas last = w.several("while", carried, carried, "", goes_on + ", " + body);
  lowering.fault = last[outputs];
  last.resize(outputs);
  return last;
}

Ssas lower_cond(Lowering& lowering, const Use& use) {
  Ssas types = types_of(lowering, use);
  const Ssa fault_before = types.emplace_back(lowering.fault);
  const auto branch = [&](std::string_view name) {
    return lowering.w.region({}, [&](const Ssas& /*none*/) {
      lowering.fault = fault_before;
      Ssas results = write_body(lowering, *use.node.get<Subgraph>(name), {use.in.begin() + 1, use.in.end()});
      results.push_back(lowering.fault);
      return results;
    });
  };
  const std::string yes = branch("yes");
  Ssas results = lowering.w.several("if", {use.in[0]}, types, "", yes + ", " + branch("no"));
  lowering.fault = results.back();
  results.pop_back();
  return results;
}

}  // namespace bivy::xla
