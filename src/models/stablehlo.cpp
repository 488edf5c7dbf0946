#include "models/stablehlo.h"

#include "base/text.h"
#include "compile/passes.h"
#include "models/forward.h"
#include "models/results.h"
#include "xla/module.h"

namespace bivy::models {

std::string stablehlo_of(TrainedModel trained, int64_t rows) {
  const Graph& graph = trained.model.graph;
  if (trained.model.vocabulary) throw InputError("word vectors have no StableHLO form. Export them as word2vec.");
  trained.model.preprocessing.require_fixed_shapes("StableHLO");
  if (const auto tables = keyed::tables_in(graph); !tables.empty()) {
    throw InputError(
        "the table {} is keyed, which StableHLO cannot hold. Use `bivy serve`, or train with another encoding.",
        quote(*tables.begin()));
  }
  const std::vector<std::string> names = outputs_by_row(graph);
  with_random_keys(graph, names, trained.weights);
  std::vector<Value> outputs;
  outputs.reserve(names.size());
  for (const std::string& name : names) outputs.push_back(graph.output(name));
  const Program program = simplify(specialize(extract_program(outputs, {}), {{kBatch, rows}}), true);

  Rewriter rewriter(program.graph);
  rewriter.apply(program.nodes(), [&](int /*id*/, const Node& node, const std::vector<Value>& inputs) {
    if (node.op != Op::Read) return rewriter.copy(node, inputs);
    return std::vector{rewriter.graph().constant(trained.weights.at(node.get<std::string>("variable")))};
  });
  for (size_t i = 0; i < names.size(); ++i)
    rewriter.graph().set_output(names[i], rewriter.mapped(program.fetches[i].port()));
  return xla::module_of(rewriter.graph(), {.checks_ids = false, .donates = false}).text;
}

}  // namespace bivy::models
