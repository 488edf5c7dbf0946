#include "models/tabular.h"

#include <fmt/format.h>

#include <cmath>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "models/model.h"
#include "nn/layers.h"
#include "nn/losses.h"

namespace bivy::models {
double knob(const char* name, double fallback) {
  const char* v = std::getenv(name);
  return v ? std::atof(v) : fallback;
}
namespace {

using namespace ops;
using features::Layout;

// Beyond four deviations a value grows only logarithmically, so that one wild cell cannot wreck a step.
Value tamed_values(const Graph& graph, const Layout& layout) {
  constexpr double kLinearRange = 4;
  const Value values = graph.input("values", {kBatch, layout.values.size()});
  const Value linear = clamp(values, -kLinearRange, kLinearRange);
  const Value excess = log1p(abs(values - linear));
  return linear + where(values < 0, -excess, excess);
}

// A number gets one input for each of its bins: 1 for those it has passed, a fraction for the one it is in, and 0 for
// the rest (Gorishniy et al., 2022). A layer over these is any piecewise-linear function of the number.
Value piecewise_linear(const Graph& graph, const Layout& layout, nn::Mode mode) {
  std::vector<float> centres;
  std::vector<int32_t> columns;
  std::vector<float> starts;
  for (int32_t column = 0; column < std::ssize(layout.bins); ++column) {
    for (int32_t bin = 0; bin < layout.bins[column].count; ++bin) {
      columns.push_back(column);
      centres.push_back(knob("CEN", 0) > 0 ? 1 - (bin + 0.5) / layout.bins[column].count : 0.5);
      starts.push_back(static_cast<float>(bin));
    }
  }
  const Extents width = {std::ssize(columns)};
  Value given = graph.input("bins", {kBatch, layout.bins.size()});
  if (mode == nn::Mode::Train && knob("JIT", 0) > 0) {
    const Value key = graph.variable({"jitter.key", {}, init::Bits{}, DType::Int64, Variable::Role::State});
    given = given + (random_uniform(key + nn::step_count(graph), given.shape()) - 0.5) * (2 * knob("JIT", 0));
  }
  const Value positions = take(given, graph.constant(Tensor::of(width, columns)), 1);
  return (clamp(positions - graph.constant(Tensor::of(width, starts)), 0, 1) -
          graph.constant(Tensor::of(width, centres))) *
         knob("PLE", 1);
}

// All columns share one table, so that a step makes one lookup and workers exchange one set of rows.
Value embedded_ids(const Graph& graph, const Layout& layout, int64_t dim, nn::Mode mode) {
  std::vector<int64_t> firsts;
  int64_t rows = 0;
  for (const Layout::Id& id : layout.ids) firsts.push_back(std::exchange(rows, rows + id.size));
  const int64_t slots = std::ssize(firsts);
  const Value ids = cast(graph.input("ids", {kBatch, slots}, DType::Int32), DType::Int64) +
                    graph.constant(Tensor::of({slots}, firsts));
  // From zero, so that a value seen rarely or never adds no noise.
  const Value vectors =
      nn::embedding("embedding", ids, rows, dim, Variable::Update::Lazy, init::Normal{knob("EINIT", 0)});
  std::vector<float> scales, rates;
  for (const Layout::Id& id : layout.ids) {
    const bool f = id.role == Layout::IdRole::FrequentValue;
    scales.push_back(f ? knob("FSCALE", 1) : knob("ESCALE", 1) * (id.size > 64 ? knob("BIG", 1) : 1));
    rates.push_back(f ? knob("FDROP", 0) : knob("EDROP", 0));
  }
  Value scale = graph.constant(Tensor::of({slots, 1}, scales));
  if (mode == nn::Mode::Train) {
    const Value key = graph.variable({"slots.key", {}, init::Bits{}, DType::Int64, Variable::Role::State});
    const Value rate = graph.constant(Tensor::of({slots, 1}, rates));
    scale = where(random_uniform(key + nn::step_count(graph), {kBatch, slots, 1}) < rate, 0, scale / (1 - rate));
  }
  return reshape(vectors * scale, {kBatch, slots * dim});
}

Value represent(const Graph& graph, const Layout& layout, int64_t dim, nn::Mode mode) {
  std::vector<Value> parts;
  if (!layout.values.empty()) parts.push_back(tamed_values(graph, layout) * knob("VSCALE", 1));
  if (!layout.bins.empty()) parts.push_back(piecewise_linear(graph, layout, mode));
  if (!layout.ids.empty()) parts.push_back(embedded_ids(graph, layout, dim, mode));
  Value x = concat(parts, 1);
  if (knob("GATE", 0) == 0) return x;
  std::map<std::string, int32_t> group;
  std::vector<int32_t> of;
  const auto add = [&](const std::string& c, int64_t n) {
    const int32_t g = group.emplace(c, group.size()).first->second;
    of.insert(of.end(), n, g);
  };
  for (auto& v : layout.values) add("v" + v.column, 1);
  for (auto& v : layout.bins) add("b" + v.column, v.count);
  for (auto& v : layout.ids) add("i" + v.column, dim);
  const Value gate = graph.variable(
      {.name = "gate", .shape = {std::ssize(group)}, .initializer = init::Fill{0}, .update = Variable::Update::Dense});
  return x * take(exp(gate * knob("GATE", 0)), graph.constant(Tensor::of({std::ssize(of)}, of)));
}

// Added to the outputs, so that an untrained model already predicts each class's share of the rows.
Tensor log_priors(const features::Label& label) {
  if (label.classes.empty()) return {DType::Float32, {1}};
  const double rows = std::accumulate(label.counts.begin(), label.counts.end(), 0.0);
  std::vector<float> logs;
  for (const int64_t count : label.counts) logs.push_back(static_cast<float>(std::log((count + 1.0) / rows)));
  return Tensor::of({std::ssize(logs)}, logs);
}

Value network(const std::string& name, Value x, const TabularShape& shape, const Value& priors, nn::Mode mode) {
  const Graph graph = x.graph();
  const auto scope = graph.scope(name);
  x = nn::dropout("dropout0", x, knob("IDROP", 0), mode);
  for (size_t layer = 1; layer <= shape.hidden.size(); ++layer) {
    x = nn::linear(fmt::format("hidden{}", layer), x, shape.hidden[layer - 1]);
    x = knob("ACT", 0) == 0 ? relu(x) : nn::silu(x);
    x = nn::dropout(fmt::format("dropout{}", layer), x, shape.dropout, mode);
  }
  return nn::linear("output", x, *priors.shape()[0].fixed()) + priors;
}

}  // namespace

Graph tabular_graph(const features::Preprocessing& preprocessing, const TabularShape& shape) {
  const Graph graph;
  const bool regression = preprocessing.label.task == features::Task::Regression;
  const Value x = represent(graph, preprocessing.layout(), shape.dim, nn::Mode::Train);
  const Value xe = represent(graph, preprocessing.layout(), shape.dim, nn::Mode::Evaluate);
  const Value priors = graph.constant(log_priors(preprocessing.label));
  const Value label = graph.input("label", {kBatch}, regression ? DType::Float32 : DType::Int32);

  // Each network has its own loss, so they stay different, and their mean is better than any of them.
  Value losses = graph.scalar(0);
  Value predictions = graph.scalar(0);
  for (int64_t member = 1; member <= shape.ensemble; ++member) {
    const std::string name = fmt::format("net{}", member);
    const Value training = network(name, x, shape, priors, nn::Mode::Train);
    const Value in_use = network(name, xe, shape, priors, nn::Mode::Evaluate);
    losses = losses +
             (regression ? nn::squared_error(reshape(training, {kBatch}), label) : nn::cross_entropy(training, label));
    predictions = predictions + (regression ? in_use : nn::softmax(in_use));
  }
  const auto members = static_cast<double>(shape.ensemble);
  const Value loss = preprocessing.weight ? nn::weighted_mean(losses, graph.input("weight", {kBatch})) : mean(losses);
  graph.set_output(kLoss, loss / members);
  graph.set_output(kPrediction, predictions / members);
  return graph;
}

}  // namespace bivy::models
