#include "base/range.h"
#include "exec/trial.h"
#include "graph/gradient.h"
#include "nn/norms.h"
#include "nn/spatial.h"

namespace bivy::testing {
namespace {

using namespace ops;

// The fetches of a batch norm of [batch, 2, 3] that standardises each of `workers` shares of the rows on its own.
// For one, that is the graph that a model has.
Trial batch_norm_in_shares(int64_t batch, int workers) {
  Trial trial(batch, 1);
  const Value scale = trial.input({2, 1});
  const Value x = nn::conv(trial.input({kBatch, 2, 3}), trial.input({2, 2, 1}), {}) * scale;
  const Value target = trial.input(x.shape());
  std::vector<Value> shares;
  std::vector<Value> statistics(3, zeros(trial.graph, {DType::Float32, {2}}));
  for (int rank = 0; rank < workers; ++rank) {
    const Range rows = share_of(batch, rank, workers);
    if (rows.size() == 0) continue;
    const auto own = nn::batch_standardize(workers == 1 ? x : slice(x, 0, rows.begin, rows.size()), 1, 0.1);
    shares.push_back(own.x);
    const double weight = static_cast<double>(rows.size()) / static_cast<double>(batch);
    statistics = {statistics[0] + own.mean * weight, statistics[1] + own.variance * weight,
                  statistics[2] + own.sample_variance * weight};
  }
  const Value y = slice(concat(shares, 0), 0, 0, kBatch);
  const Value loss = mean(sin(y * scale + target));
  // The last is the same work as batch norm's own mean, and must still be of the whole batch.
  trial.fetches = {y, loss, gradients(loss, {scale})[0].dense(), mean(x, {0, 2}, true)};
  for (const Value& statistic : statistics) {
    trial.targets.push_back(assign(trial.graph.variable({"v" + std::to_string(trial.targets.size()), {2}}), statistic));
  }
  return trial;
}

TEST(OwnStatistics, AreThoseOfEachWorkersShare) {
  for (const auto& [batch, workers] : {std::pair(5, 2), {7, 3}, {2, 3}}) {
    const Trial trial = batch_norm_in_shares(batch, 1);
    const Outcome expected = batch_norm_in_shares(batch, workers).on_reference();
    for (const bool simplify : {true, false}) {
      const Setting setting{
          .workers = workers, .optimizations = {.simplify = simplify}, .numerics = {.own_statistics = true}};
      EXPECT_TRUE(trial.gives(expected, setting, 1e-5));
    }
    EXPECT_FALSE(trial.gives(expected, {.workers = workers}, 1e-5));
    EXPECT_TRUE(trial.gives(trial.on_reference(), {.numerics = {.own_statistics = true}}, 1e-5));
  }
}

TEST(OwnStatistics, LeaveOneCollectiveInAStep) {
  const Trial trial = batch_norm_in_shares(4, 1);
  const Program program = prepare(extract_program(trial.fetches, trial.targets), true, {}, {.own_statistics = true});
  EXPECT_EQ(std::ranges::count(program.nodes(), Op::AllReduce, [&](int id) { return program.graph.node(id).op; }), 1);
}

}  // namespace
}  // namespace bivy::testing
