#include "params/cut.h"

#include <fmt/format.h>

#include "graph/model_names.h"
#include "graph/ops.h"
#include "nn/batch_parts.h"
#include "nn/optimizer.h"

namespace bivy::params {

Cut cut_at_tables(const Layout& layout, bool in_parts) {
  const Graph& model = layout.model();
  const auto reads_table = [&](const Node& node) {
    return node.op == Op::Read && layout.tables().contains(node.get<std::string>("variable"));
  };
  Cut cut;
  for (const auto& [name, variable] : model.variables()) {
    if (!layout.tables().contains(name)) cut.graph.declare(variable);
  }
  std::vector<Value> outputs;
  for (const auto& [name, port] : model.outputs()) outputs.push_back(model.value(port));

  std::map<int, int> new_ids;
  const auto mapped = [&](Port port) { return cut.graph.value({new_ids.at(port.node), port.output}); };
  const auto rewritten = [&](const Node& node) {
    if (node.op == Op::Take && reads_table(model.node(node.inputs[0].node))) {
      const Value rows = cut.graph.input(fmt::format("lookup/{}", cut.lookups.size()), node.types[0].shape);
      cut.lookups.push_back(
          {model.node(node.inputs[0].node).get<std::string>("variable"), mapped(node.inputs[1]), rows});
      return rows;
    }
    std::vector<Value> inputs;
    inputs.reserve(node.inputs.size());
    for (const Port input : node.inputs) inputs.push_back(mapped(input));
    if (node.op == Op::Random && in_parts) inputs[0] = optim::from_first_row(inputs[0]);
    std::vector<int> after;
    for (const int earlier : node.after) {
      if (new_ids.contains(earlier)) after.push_back(new_ids.at(earlier));
    }
    return cut.graph.add(node.op, inputs, node.attributes, after);
  };
  for (const int id : model.ancestors(outputs)) {
    const Node& node = model.node(id);
    const Graph::Context like_old(cut.graph, node.scope, "");
    if (!reads_table(node)) new_ids[id] = rewritten(node).port().node;
  }
  for (const auto& [name, port] : model.outputs()) {
    cut.graph.set_output(name, name == kLoss && in_parts ? optim::as_of_whole_batch(mapped(port)) : mapped(port));
  }
  return cut;
}

}  // namespace bivy::params
