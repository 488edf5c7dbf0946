#include "models/swivel/network.h"

#include <cmath>

#include "nn/activations.h"

namespace bivy::models::swivel {

Graph network(const Grid& grid, int64_t dim) {
  Graph graph;
  const auto vectors = [&](const char* table, const char* ids, const Axis& axis) {
    const Variable variable{.name = table,
                            .shape = {axis.size, dim},
                            .initializer = init::Normal{1 / std::sqrt(dim)},
                            .update = Variable::Update::Lazy};
    return ops::take(graph.variable(variable), graph.input(ids, {kBatch, axis.width}, DType::Int64));
  };
  const Value rows = vectors(kRowVectors, kRowIds, grid.rows);
  const Value columns = vectors(kColumnVectors, kColumnIds, grid.columns);
  const Value estimate = ops::matmul(rows, ops::swap_axes(columns, 1, 2));

  const Value counts = graph.input(kCounts, estimate.shape());
  const Value seen = counts > 0;
  const Value error = estimate - ops::log(ops::where(seen, counts, 1)) +
                      graph.input(kRowBiases, {kBatch, grid.rows.width, 1}) +
                      graph.input(kColumnBiases, {kBatch, 1, grid.columns.width});
  const Value confidence = 0.1 + (0.25 * ops::sqrt(counts));
  const Value costs = ops::where(seen, 0.5 * confidence * ops::square(error), nn::softplus(error));
  graph.set_output(kOutput, estimate);
  graph.set_output(kLoss, ops::mean(ops::sum(costs, {1, 2})));
  return graph;
}

}  // namespace bivy::models::swivel
