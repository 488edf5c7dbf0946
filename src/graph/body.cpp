#include "graph/body.h"

#include <algorithm>
#include <map>
#include <set>

namespace bivy {
namespace {

using Values = std::vector<Value>;

Values all_outputs(const Value& first) {
  Values outputs;
  outputs.reserve(first.node().types.size());
  for (int i = 0; i < std::ssize(first.node().types); ++i) outputs.push_back(first.sibling(i));
  return outputs;
}

void copy_node(const Node& node, int id, const Graph& to, std::map<Port, Value>& copies) {
  Values inputs;
  inputs.reserve(node.inputs.size());
  for (const Port input : node.inputs) inputs.push_back(copies.at(input));
  for (const Value& output : all_outputs(to.add(node.op, inputs, node.attributes))) {
    copies.emplace(Port{id, output.port().output}, output);
  }
}

/// The sketch's own nodes that its results need. What they take from outside is added to `captured`.
std::set<int> survey(std::string_view op, const Graph& graph, const Sketch& sketch, std::set<Port>& captured) {
  if (sketch.results.empty()) throw InputError("{}: its function gives no value.", op);
  for (int id = sketch.start; id < graph.size(); ++id) {
    if (graph.node(id).op == Op::Assign || (graph.node(id).op != Op::Read && !graph.node(id).after.empty())) {
      throw InputError("{}: its function cannot assign to a variable. Give the new value back, and assign that.", op);
    }
  }
  std::vector<Port> waiting;
  for (const Value& result : sketch.results) {
    if (result.graph() != graph) throw InputError("{}: its function gives a value of another graph.", op);
    waiting.push_back(result.port());
  }
  std::set<int> own;
  for (size_t next = 0; next < waiting.size(); ++next) {
    const Port port = waiting[next];
    const Node& node = graph.node(port.node);
    if (std::ranges::count(sketch.arguments, port, &Value::port) > 0) continue;
    if (port.node < sketch.start || node.op == Op::Input || node.op == Op::Read || node.op == Op::Argument) {
      captured.insert(port);
    } else if (own.insert(port.node).second) {
      waiting.insert(waiting.end(), node.inputs.begin(), node.inputs.end());
    }
  }
  return own;
}

Subgraph lift(const Graph& graph, const Sketch& sketch, const std::set<int>& own, const std::set<Port>& captured) {
  const Graph body;
  std::map<Port, Value> copies;
  const auto pass_in = [&](Port port) {
    const Type& type = graph.type(port);
    copies.emplace(port, body.input(std::to_string(body.size()), type.shape, type.dtype));
  };
  for (const Value& argument : sketch.arguments) pass_in(argument.port());
  std::ranges::for_each(captured, pass_in);
  for (const int id : own) {
    const Graph::Context named(body, graph.node(id).scope, "");
    copy_node(graph.node(id), id, body, copies);
  }
  for (size_t i = 0; i < sketch.results.size(); ++i) {
    body.set_output(std::to_string(i), copies.at(sketch.results[i].port()));
  }
  return std::make_shared<const Graph>(body);
}

Values with_captured(Values inputs, const std::set<Port>& captured) {
  for (const Port port : captured) inputs.push_back(inputs[0].graph().value(port));
  return inputs;
}

}  // namespace

Sketch Sketch::begin(const Graph& graph, const Values& state, const Values& items) {
  Sketch sketch{.start = graph.size()};
  const auto take = [&](const Value& like, int axes_dropped) {
    if (like.rank() < axes_dropped) throw InputError("a scalar has no items to go through. Give it a first axis.");
    const Shape shape(like.shape().begin() + axes_dropped, like.shape().end());
    sketch.arguments.push_back(graph.add(Op::Argument, {}, {{"dtype", like.dtype()}, {"shape", shape}}));
  };
  for (const Value& each : state) take(each, 0);
  for (const Value& each : items) take(each, 1);
  return sketch;
}

Values add_scan(const Sketch& body, const Values& initial, const Values& items, Looping looping) {
  const std::string_view op = initial.empty() ? "map_fn" : "scan";
  if (items.empty()) throw InputError("{}: it needs items to go through.", op);
  const Graph graph = items[0].graph();
  std::set<Port> captured;
  const std::set<int> own = survey(op, graph, body, captured);
  if (std::ranges::any_of(own, [&](int id) { return graph.node(id).op == Op::Random; })) {
    throw InputError("{}: every item would get the same random numbers. Draw them outside, and pass them as items.",
                     op);
  }
  Values inputs = initial;
  inputs.insert(inputs.end(), items.begin(), items.end());
  return all_outputs(graph.add(Op::Scan, with_captured(inputs, captured),
                               {{"body", lift(graph, body, own, captured)},
                                {"states", std::ssize(initial)},
                                {"items", std::ssize(items)},
                                {"sums", looping.sums},
                                {"reverse", int64_t{looping.reverse ? 1 : 0}}}));
}

Values add_scan_of_states(Sketch body, const Values& initial, const Values& items, bool reverse) {
  if (body.results.size() != initial.size() || initial.empty()) {
    throw InputError("scan: its state has {} values at first, and its function gives {}. Make them alike, and not 0.",
                     initial.size(), body.results.size());
  }
  const Values next = body.results;
  body.results.insert(body.results.end(), next.begin(), next.end());
  const Values outputs = add_scan(body, initial, items, {.reverse = reverse});
  return {outputs.begin() + std::ssize(initial), outputs.end()};
}

Values add_cond(const Value& condition, const Sketch& yes, const Sketch& no) {
  const Graph& graph = condition.graph();
  std::set<Port> captured;
  const std::set<int> of_yes = survey("cond", graph, yes, captured);
  const std::set<int> of_no = survey("cond", graph, no, captured);
  return all_outputs(
      graph.add(Op::Cond, with_captured({condition}, captured),
                {{"yes", lift(graph, yes, of_yes, captured)}, {"no", lift(graph, no, of_no, captured)}}));
}

Values results_of(const Graph& body) {
  Values results;
  results.reserve(body.outputs().size());
  for (size_t i = 0; i < body.outputs().size(); ++i) results.push_back(body.output(std::to_string(i)));
  return results;
}

Values inline_body(const Graph& body, const Graph& graph, const Values& inputs) {
  std::map<Port, Value> copies;
  // A length that is known only at run time needs a new name in each copy.
  Bindings renamed;
  for (int id = 0; id < body.size(); ++id) {
    if (id < std::ssize(inputs)) {
      copies.emplace(Port{id, 0}, inputs[id]);
      continue;
    }
    Node node = body.node(id);
    if (node.op == Op::Unique) {
      const std::string length = "distinct#" + std::to_string(graph.size());
      renamed.emplace(node.get<std::string>("length"), length);
      node.attributes["length"] = length;
    }
    for (auto& [name, attribute] : node.attributes) {
      if (auto* shape = std::get_if<Shape>(&attribute)) *shape = substitute(*shape, renamed);
    }
    copy_node(node, id, graph, copies);
  }
  Values results = results_of(body);
  for (Value& result : results) result = copies.at(result.port());
  return results;
}

}  // namespace bivy
