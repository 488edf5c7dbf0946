#include <algorithm>
#include <tuple>

#include "compile/passes.h"
#include "graph/ops.h"
#include "graph/primitives/primitive.h"

namespace bivy {
namespace {

// A node's stage is 2r - 1 if it is a collective of round r, and 2r if it needs round r's results.
std::map<int, int> find_stages(const Graph& graph, const std::vector<int>& nodes) {
  std::map<int, int> stages;
  for (const int id : nodes) {
    int stage = 0;
    for (const Port input : graph.node(id).inputs) stage = std::max(stage, (stages[input.node] + 1) / 2 * 2);
    stages[id] = stage + (primitive(graph.node(id).op).form == Form::Collective ? 1 : 0);
  }
  return stages;
}

// all_reduce(a), all_reduce(b) = split(all_reduce(concat(a, b)))
std::vector<Value> reduce_together(const std::vector<Value>& parts, const Attributes& attributes) {
  std::vector<Value> results;
  results.reserve(parts.size());
  for (const Value& part : parts) results.push_back(ops::reshape(part, {product(part.shape())}));
  const Value bucket = parts[0].graph().add(Op::AllReduce, {ops::concat(results, 0)}, attributes);
  Dim start = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    const Dim length = product(parts[i].shape());
    results[i] = ops::reshape(ops::slice(bucket, 0, start, length), parts[i].shape());
    start = start + length;
  }
  return results;
}

}  // namespace

Program bucket_collectives(const Program& program) {
  const Graph& old = program.graph;
  std::vector<int> nodes = program.nodes();
  const std::map<int, int> stages = find_stages(old, nodes);
  std::ranges::stable_sort(nodes, {}, [&](int id) { return stages.at(id); });

  const auto bucket_of = [&](int id) {
    return std::tuple(stages.at(id), old.node(id).types[0].dtype, old.node(id).get<std::string>("reduction"));
  };
  const auto fits_a_bucket = [](const Node& node) {
    return node.op == Op::AllReduce && fixed_extents(node.types[0].shape);
  };
  std::map<std::tuple<int, DType, std::string>, std::vector<int>> buckets;
  for (const int id : nodes) {
    if (fits_a_bucket(old.node(id))) buckets[bucket_of(id)].push_back(id);
  }

  Rewriter rewriter(old);
  std::map<int, Value> reduced;
  rewriter.apply(nodes, [&](int id, const Node& node, const std::vector<Value>& inputs) {
    if (!fits_a_bucket(node)) return rewriter.copy(node, inputs);
    if (!reduced.contains(id)) {
      const std::vector<int>& members = buckets.at(bucket_of(id));
      std::vector<Value> parts;
      parts.reserve(members.size());
      for (const int member : members) parts.push_back(rewriter.mapped(old.node(member).inputs[0]));
      const std::vector<Value> results = reduce_together(parts, node.attributes);
      for (size_t i = 0; i < members.size(); ++i) reduced.emplace(members[i], results[i]);
    }
    return std::vector{reduced.at(id)};
  });
  return rewriter.mapped(program);
}

}  // namespace bivy
