// Whole training steps on the CPU: against the reference, on any number of workers, and from run to run.
#include "exec/trial.h"
#include "nn/layers.h"
#include "nn/losses.h"
#include "nn/optimizer.h"

namespace bivy::testing {
namespace {

using namespace ops;
using Update = Variable::Update;

// Numbers and two lookups in one table, through batch norm and dropout, to a weighted loss.
Trial ranker(int64_t batch, int64_t width, Update update, const optim::Optimizer& optimizer) {
  Trial trial(batch, 7);
  trial.steps = 3;
  const auto embed = [&](const Value& ids) {
    return reshape(nn::embedding("table", ids, 900, width, update), {kBatch, -1});
  };
  Value x = concat(
      {trial.input({kBatch, 3}), embed(trial.ids({kBatch, 2}, 900)), embed(trial.ids({kBatch}, 5, DType::Int64))}, 1);
  x = nn::batch_norm("norm", tanh(nn::linear("first", x, 2 * width)), nn::Mode::Train, 0.1, 0.1);
  x = nn::layer_norm("layer_norm", nn::dropout("dropout", nn::gelu(x), 0.25, nn::Mode::Train), 0.1);
  const Value losses = nn::cross_entropy(nn::linear("last", x, 4), trial.ids({kBatch}, 4));
  const Value loss = nn::weighted_mean(losses, trial.input({kBatch}, DType::Float32, 0, 5));
  trial.fetches = {loss, losses};
  trial.targets = {optimizer.minimize(loss)};
  return trial;
}

// An epsilon near the default would turn the rounding in a gradient of almost 0 into a whole step.
const optim::Optimizer kAdamW = {.method = optim::Adam{.eps = 1e-3, .decoupled_decay = true},
                                 .rate = 0.01,
                                 .schedule = {optim::Schedule::Cosine{5}, 2},
                                 .weight_decay = 0.1,
                                 .clip_norm = 0.5,
                                 .average = 0.9};

TEST(Training, IsTheSameOnAnyNumberOfWorkers) {
  const optim::Optimizer sgd = {.method = optim::Sgd{0.9, true}, .rate = 0.05, .clip_value = 0.1};
  for (const Update update : {Update::Dense, Update::Lazy}) {
    for (const int64_t batch : {2, 37}) {  // Of three workers with two rows, the first has none.
      const Trial trial = ranker(batch, 3, update, batch == 2 && update == Update::Dense ? sgd : kAdamW);
      const Outcome expected = trial.on_reference();
      for (const int workers : {1, 2, 3}) EXPECT_TRUE(trial.gives(expected, {.workers = workers}, 1e-5));
    }
  }
}

TEST(Training, IsByteIdenticalFromRunToRun) {
  const Trial trial = ranker(1100, 24, Update::Lazy, kAdamW);
  const Outcome alone = trial.on_cpu({})[0];
  const Outcome first = trial.on_cpu({.threads = 3})[0];
  const Outcome second = trial.on_cpu({.threads = 3})[0];
  for (size_t i = 0; i < first.size(); ++i) EXPECT_TRUE(first[i].value == second[i].value) << first[i].name;
  EXPECT_TRUE(trial.gives(alone, {.threads = 3}, 1e-5));
}

TEST(Training, ShortSumsOfLongTensorsAreSplitAmongThreads) {
  Trial trial(700, 1);
  const Value x = trial.input({kBatch, 2, 50});
  trial.fetches = {sum(x * x, {2}), max(x + 1, {1}), sum(tanh(x), {0})};
  EXPECT_TRUE(trial.gives(trial.on_reference(), {.threads = 3}, 1e-4));
}

TEST(Training, OpsThatMixRowsSeeTheWholeBatch) {
  Trial trial(5, 3);
  const Value x = trial.input({kBatch, 4});
  const Value projected = nn::linear("projection", x, 4);
  const Value similarities = matmul(projected, swap_axes(x, 0, 1));
  const Value contrastive = mean(nn::cross_entropy(similarities, iota(trial.graph, kBatch)));
  const Value changes = slice(projected, 0, 1, Dim(kBatch) - 1) - slice(projected, 0, 0, Dim(kBatch) - 1);
  trial.fetches = {similarities, changes, nn::softmax(x, 0)};
  trial.targets = {optim::Optimizer{.rate = 0.1}.minimize(contrastive + mean(square(changes)))};
  const Outcome expected = trial.on_reference();
  for (const int workers : {2, 3}) EXPECT_TRUE(trial.gives(expected, {.workers = workers}, 1e-5));
}

}  // namespace
}  // namespace bivy::testing
