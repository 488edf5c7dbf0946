// Ops that run a body: see graph/body.h. The gradient of each is another of its kind.
#include <fmt/format.h>

#include <algorithm>

#include "graph/body.h"
#include "graph/gradient.h"
#include "graph/ops.h"
#include "graph/primitives/primitive.h"

namespace bivy {
namespace {

using Types = std::vector<Type>;
using Values = std::vector<Value>;

Types argument(const Draft& d) { return {{d.node.get<DType>("dtype"), d.node.get<Shape>("shape")}}; }

Types result_types(const Draft& d, std::string_view attribute, const Types& inputs) {
  const Graph& body = *d.node.get<Subgraph>(attribute);
  bool fits = body.variables().empty() && body.size() >= std::ssize(inputs) && !body.outputs().empty();
  for (int id = 0; fits && id < body.size(); ++id) {
    const Node& node = body.node(id);
    fits = id >= std::ssize(inputs) ? node.op != Op::Input && node.op != Op::Argument
                                    : node.op == Op::Input && node.types[0] == inputs[id] &&
                                          node.get<std::string>("name") == std::to_string(id);
  }
  d.require(fits, "its body must take its inputs");
  Types types;
  for (const Value& result : results_of(body)) types.push_back(result.type());
  return types;
}

// Its inputs are the first state, the items, and what the body takes as it is. Its outputs are the last state, the
// stacks and the sums. With no state, the items are independent.
Types scan(const Draft& d) {
  const size_t states = d.index("states", d.node.inputs.size());
  const size_t items = d.index("items", d.node.inputs.size() - states + 1);
  d.index("reverse", 2);
  d.require(items > 0, "it needs items");
  Types inputs;
  for (size_t i = 0; i < d.node.inputs.size(); ++i) {
    Shape& shape = inputs.emplace_back(d.in(i)).shape;
    if (i < states || i >= states + items) continue;
    d.require(!shape.empty() && shape[0] == d.in(states).shape.at(0), "the items must have the same first axis");
    shape.erase(shape.begin());
  }
  Types outputs = result_types(d, "body", inputs);
  d.require(outputs.size() >= states, "its body must give the next state");
  const size_t first_sum = outputs.size() - d.index("sums", outputs.size() - states + 1);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (i < states && outputs[i] != inputs[i]) {
      d.require(false, fmt::format("the state must keep its type and shape, and not become {}", to_string(outputs[i])));
    }
    if (i >= first_sum) d.require(outputs[i].dtype == DType::Float32, "sums must be float32");
    if (i >= states && i < first_sum) outputs[i].shape.insert(outputs[i].shape.begin(), d.in(states).shape[0]);
  }
  return outputs;
}

// Its inputs are the condition, and what both bodies take.
Types cond(const Draft& d) {
  d.require(d.in(0) == Type{DType::Bool, {}}, "the condition must be a bool scalar");
  Types inputs;
  for (size_t i = 1; i < d.node.inputs.size(); ++i) inputs.push_back(d.in(i));
  Types yes = result_types(d, "yes", inputs);
  const Types no = result_types(d, "no", inputs);
  d.require(yes.size() == no.size(), "both branches must give equally many values");
  if (const auto [one, other] = std::ranges::mismatch(yes, no); one != yes.end()) {
    d.require(false,
              fmt::format("the branches must agree, and not give {} and {}", to_string(*one), to_string(*other)));
  }
  return yes;
}

Values operands(const Value& y, size_t first, size_t last) {
  Values values;
  for (size_t i = first; i < last; ++i) values.push_back(y.operand(i));
  return values;
}

Values joined(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Writes `body` out, and gives the gradients of the inputs numbered `wanted` from those of its results.
Values pull_back(const Graph& body, Values inputs, const std::map<size_t, Value>& of_results,
                 const std::vector<size_t>& wanted) {
  const Graph graph = inputs.at(0).graph();
  // Each stands alone here, whatever it was made from.
  for (Value& input : inputs) input = graph.add(Op::StopGradient, {input});
  const Values results = inline_body(body, graph, inputs);
  Value total = graph.scalar(0);
  for (const auto& [i, dy] : of_results) total = total + ops::sum(results[i] * graph.add(Op::StopGradient, {dy}));
  Values sources;
  sources.reserve(wanted.size());
  for (const size_t i : wanted) sources.push_back(inputs[i]);
  Values dense;
  for (const Gradient& gradient : gradients(total, sources)) dense.push_back(gradient.dense());
  return dense;
}

/// The state that each item met. It is worked out again, so that a scan that needs no gradient keeps nothing.
Values states_met(const Value& y, size_t states, size_t items) {
  if (states == 0) return {};
  const Values initial = operands(y, 0, states);
  const Values xs = operands(y, states, states + items);
  Sketch again = Sketch::begin(y.graph(), initial, xs);
  const Values inputs = joined(again.arguments, operands(y, states + items, y.node().inputs.size()));
  again.results = inline_body(*y.node().get<Subgraph>("body"), y.graph(), inputs);
  again.results.erase(again.results.begin() + static_cast<ptrdiff_t>(states), again.results.end());
  again.results.insert(again.results.end(), inputs.begin(), inputs.begin() + static_cast<ptrdiff_t>(states));
  const Values outputs = add_scan(again, initial, xs, {.reverse = y.node().get<int64_t>("reverse") != 0});
  return {outputs.begin() + static_cast<ptrdiff_t>(states), outputs.end()};
}

std::map<size_t, Value> by_input(const std::vector<size_t>& inputs, const Values& gradients) {
  std::map<size_t, Value> found;
  for (size_t i = 0; i < inputs.size(); ++i) found.emplace(inputs[i], gradients[i]);
  return found;
}

// The other way round, with the state's gradient as its state.
std::map<size_t, Value> scan_gradients(const JointBackward& b) {
  const Node& node = b.y.node();
  const auto states = static_cast<size_t>(node.get<int64_t>("states"));
  const auto items = static_cast<size_t>(node.get<int64_t>("items"));
  const size_t first_sum = node.types.size() - node.get<int64_t>("sums");

  std::vector<size_t> wanted;
  Values initial;
  for (size_t i = 0; i < states; ++i) {
    if (node.types[i].dtype != DType::Float32) continue;
    wanted.push_back(i);
    initial.push_back(b.dys.contains(i) ? b.dys.at(i) : ops::zeros_like(b.y.operand(i)));
  }
  std::ranges::copy_if(b.wanted, std::back_inserter(wanted), [&](size_t i) { return i >= states; });
  Values xs = joined(states_met(b.y, states, items), operands(b.y, states, states + items));
  for (const auto& [i, dy] : b.dys) {
    if (i >= states && i < first_sum) xs.push_back(dy);
  }

  Sketch back = Sketch::begin(b.y.graph(), initial, xs);
  auto next = back.arguments.begin();
  std::map<size_t, Value> of_results;
  for (size_t i = 0; i < initial.size(); ++i) of_results.emplace(wanted[i], *next++);
  const Values met(next, next + static_cast<ptrdiff_t>(states + items));
  next += std::ssize(met);
  for (const auto& [i, dy] : b.dys) {
    if (i >= states) of_results.emplace(i, i < first_sum ? *next++ : dy);
  }
  const Values inputs = joined(met, operands(b.y, states + items, node.inputs.size()));
  back.results = pull_back(*node.get<Subgraph>("body"), inputs, of_results, wanted);
  const Looping looping{.sums = std::ranges::count_if(wanted, [&](size_t i) { return i >= states + items; }),
                        .reverse = node.get<int64_t>("reverse") == 0};
  return by_input(wanted, add_scan(back, initial, xs, looping));
}

std::map<size_t, Value> cond_gradients(const JointBackward& b) {
  std::vector<size_t> of_body = b.wanted;
  for (size_t& i : of_body) --i;
  const auto branch = [&](const char* name) {
    Sketch back = Sketch::begin(b.y.graph());
    back.results =
        pull_back(*b.y.node().get<Subgraph>(name), operands(b.y, 1, b.y.node().inputs.size()), b.dys, of_body);
    return back;
  };
  const Sketch yes = branch("yes");
  return by_input(b.wanted, add_cond(b.y.operand(0), yes, branch("no")));
}

// Only the compiler makes these: see compile/offload.h.
Types call(const Draft& d) {
  Types outputs = {{DType::Int32, {}}};
  const Graph& body = *d.node.get<Subgraph>("body");
  for (const auto& [name, port] : body.outputs()) {
    if (name.starts_with(kOnHost)) outputs.push_back(body.type(port));
  }
  return outputs;
}

}  // namespace

std::vector<Primitive> control_primitives() {
  return {
      {Op::Argument, "argument", Form::Source, 0, argument},
      {Op::Scan, "scan", Form::Other, Primitive::kAnyArity, scan, nullptr, scan_gradients},
      {Op::Cond, "cond", Form::Other, Primitive::kAnyArity, cond, nullptr, cond_gradients},
      {Op::Call, "call", Form::Other, Primitive::kAnyArity, call},
  };
}

}  // namespace bivy
