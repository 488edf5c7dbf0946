#include "compile/program.h"

#include <utility>

namespace bivy {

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

  const auto ordered_read = [&](int id, const Node& read) {
    const Value self = old.value({id, 0});
    std::vector<Value> value = rewriter.copy(read, {});
    for (const int earlier : old.ancestors({&self, 1})) {
      const Node& node = old.node(earlier);
      if (node.op == Op::Assign && node.attributes == read.attributes) value = {rewriter.mapped({earlier, 0})};
    }
    return value;
  };
  rewriter.apply(old.ancestors(roots), [&](int id, const Node& node, std::vector<Value> inputs) {
    if (node.op == Op::Read && !node.after.empty()) return ordered_read(id, node);
    if (node.op != Op::Assign) return rewriter.copy(node, inputs);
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
