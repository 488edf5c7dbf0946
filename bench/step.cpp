// Times one training step of an MLP beside its oneDNN floor. docs/performance.md gives the method and the figures.
#include <fmt/base.h>

#include <array>
#include <charconv>
#include <cstring>

#include "base/limits.h"
#include "base/random.h"
#include "cpu/backend.h"
#include "exec/function.h"
#include "floor.h"
#include "nn/layers.h"
#include "nn/losses.h"
#include "nn/optimizer.h"
#include "timing.h"

namespace bivy::bench {
namespace {

constexpr int64_t kRows = 256;
constexpr std::array<int64_t, 4> kWidths = {784, 512, 256, 10};
constexpr int kRounds = 100;
constexpr int kRepeats = 5;

Value mlp_loss(const Graph& graph) {
  Value x = graph.input("x", {kBatch, kWidths[0]});
  for (size_t layer = 1; layer < kWidths.size(); ++layer) {
    x = nn::linear("layer" + std::to_string(layer), layer == 1 ? x : ops::relu(x), kWidths[layer]);
  }
  return ops::mean(nn::cross_entropy(x, graph.input("y", {kBatch}, DType::Int64)));
}

TensorMap random_batch() {
  const Tensor labels(DType::Int64, {kRows});
  for (int64_t row = 0; row < kRows; ++row) labels.values<int64_t>()[row] = random_below(0, row, kWidths.back());
  return {{"x", initial_value({"x", {kRows, kWidths[0]}, init::Normal{}}, 0)}, {"y", labels}};
}

Floor mlp_floor(ThreadPool& pool) {
  Floor floor(pool);
  for (size_t layer = 1; layer < kWidths.size(); ++layer) {
    const int64_t inputs = kWidths[layer - 1];
    const int64_t outputs = kWidths[layer];
    floor.add_product(kRows, inputs, outputs);
    floor.add_product(inputs, kRows, outputs);                 // the weights' gradient
    if (layer > 1) floor.add_product(kRows, outputs, inputs);  // the inputs' gradient
  }
  return floor;
}

void compare(int threads) {
  ThreadPool pool(threads);
  const std::unique_ptr<Backend> backend = cpu::make_backend(pool);
  const Graph graph;
  const Value loss = mlp_loss(graph);
  const Value update = optim::Optimizer{.method = optim::Adam{}, .rate = 1e-3}.minimize(loss);
  TensorMap variables;
  initialize(graph, 0, variables);
  exec::Function step({loss}, {update}, {*backend, variables});
  const TensorMap batch = random_batch();
  const Floor floor = mlp_floor(pool);

  const double first_loss = step.run(batch)[0].at(0);
  std::vector<double> steps;
  std::vector<double> floors;
  for (int round = 0; round < kRounds; ++round) {
    floors.push_back(floor.milliseconds(kRepeats));
    steps.push_back(warm_milliseconds(kRepeats, [&] { step.run(batch); }));
  }
  fmt::print("mlp, fp32, threads: {}, rounds: {}, loss: {:.3g} to {:.3g}\n", threads, kRounds, first_loss,
             step.run(batch)[0].at(0));
  fmt::print("{:<8}{:>10}{:>10}{:>8}\n", "round", "step ms", "floor ms", "ratio");
  for (const auto& [name, fraction] : {std::pair("best", 0.0), {"median", 0.5}, {"90%", 0.9}}) {
    const double ours = quantile(steps, fraction);
    const double least = quantile(floors, fraction);
    fmt::print("{:<8}{:>10.3f}{:>10.3f}{:>8.2f}\n", name, ours, least, ours / least);
  }
}

}  // namespace
}  // namespace bivy::bench

int main(int argc, char** argv) try {
  int threads = bivy::usable_cores();
  const char* end = argc == 2 ? argv[1] + std::strlen(argv[1]) : nullptr;
  if (argc > 2 || (argc == 2 && (std::from_chars(argv[1], end, threads).ptr != end || threads < 1))) {
    std::fputs("usage: bench_step [THREADS]\n", stderr);
    return 2;
  }
  bivy::bench::compare(threads);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
