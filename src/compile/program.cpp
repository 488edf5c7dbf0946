#include "compile/program.h"

#include <optional>
#include <set>
#include <utility>

namespace bivy {
namespace {

// The last assignment to its variable that a read comes after. The search goes back from the read, and no further than
// the variable's `first` assignment.
std::optional<int> last_assignment(const Graph& graph, const Node& read, int first) {
  std::set<int, std::greater<>> waiting(read.after.begin(), read.after.end());
  for (auto id = waiting.begin(); id != waiting.end() && *id >= first; ++id) {
    const Node& node = graph.node(*id);
    if (node.op == Op::Assign && node.get<std::string>("variable") == read.get<std::string>("variable")) return *id;
    for (const Port input : node.inputs) waiting.insert(input.node);
    waiting.insert(node.after.begin(), node.after.end());
  }
  return std::nullopt;
}

}  // namespace

std::vector<int> Program::nodes() const {
  std::vector<Value> roots = fetches;
  for (const auto& [name, value] : updates) roots.push_back(value);
  return graph.ancestors(roots);
}

Program extract_program(const std::vector<Value>& fetches, const std::vector<Value>& targets) {
  std::vector<Value> roots = fetches;
  roots.insert(roots.end(), targets.begin(), targets.end());
  if (roots.empty()) return {};
  const Graph& old = roots[0].graph();
  Rewriter rewriter(old);
  std::map<std::string, Value> updates;

  std::map<std::string, int> first_assignments;
  rewriter.apply(old.ancestors(roots), [&](int id, const Node& node, std::vector<Value> inputs) {
    if (node.op == Op::Argument) {
      throw InputError("a value from inside the function of map_fn or scan is used outside it. Have it given back.");
    }
    if (node.op == Op::Call) throw InputError("a graph cannot hold a call, which only the compiler makes.");
    if (node.op == Op::Read) {
      const auto first = first_assignments.find(node.get<std::string>("variable"));
      const auto last = first == first_assignments.end() ? std::nullopt : last_assignment(old, node, first->second);
      if (last) return std::vector{rewriter.mapped({*last, 0})};
    }
    if (node.op != Op::Assign) return rewriter.copy(node, inputs);
    first_assignments.try_emplace(node.get<std::string>("variable"), id);
    updates.insert_or_assign(node.get<std::string>("variable"), inputs[0]);
    return inputs;
  });
  Program program = rewriter.mapped(Program{old, fetches, {}});
  program.updates = std::move(updates);
  return program;
}

Rewriter::Rewriter(Graph old) : old_(std::move(old)) {
  for (const auto& [name, variable] : old_.variables()) new_.declare(variable);
}

void Rewriter::apply(const std::vector<int>& nodes, const Rule& rule) {
  for (const int id : nodes) {
    const Node& node = old_.node(id);
    std::vector<Value> inputs;
    inputs.reserve(node.inputs.size());
    for (const Port input : node.inputs) inputs.push_back(mapped(input));
    const Graph::Context like_old(new_, node.scope, node.device);
    mapped_.insert_or_assign(id, rule(id, node, std::move(inputs)));
  }
}

Program Rewriter::mapped(const Program& old) const {
  Program program{new_, {}, {}};
  for (const Value& fetch : old.fetches) program.fetches.push_back(mapped(fetch.port()));
  for (const auto& [name, value] : old.updates) program.updates.emplace(name, mapped(value.port()));
  return program;
}

std::vector<Value> Rewriter::copy(const Node& node, const std::vector<Value>& inputs) const {
  return outputs_of(new_.add(node.op, inputs, node.attributes));
}

std::vector<Value> outputs_of(const Value& first) {
  std::vector<Value> outputs = {first};
  for (int i = 1; i < std::ssize(first.node().types); ++i) outputs.push_back(first.sibling(i));
  return outputs;
}

}  // namespace bivy
