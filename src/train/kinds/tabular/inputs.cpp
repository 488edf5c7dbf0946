#include "train/kinds/tabular/inputs.h"

#include <cmath>
#include <map>
#include <utility>

namespace bivy::tabular {
namespace {

using namespace ops;
using features::Layout;

// So that one wild cell cannot wreck a step, or a prediction.
Value tamed_values(const Graph& graph, const features::Preprocessing& preprocessing, const Layout& layout,
                   double clip) {
  constexpr double kLinearRange = 4;
  Value values = graph.input("values", {kBatch, layout.values.size()});
  // The prediction is in proportion to the exposure, so the networks must not see it.
  for (const features::Label* label : preprocessing.labels()) {
    if (label->objective.exposure.empty()) continue;
    std::vector<float> is_seen(layout.values.size(), 1);
    is_seen[layout.value_of(label->objective.exposure)] = 0;
    values = values * graph.constant(Tensor::of({std::ssize(is_seen)}, is_seen));
  }
  if (clip > 0) {
    // RealMLP's smooth clipping (Holzmüller et al., 2024). The first bound keeps the square finite.
    values = clamp(values, -1e9, 1e9);
    return values / sqrt(1 + square(values / clip));
  }
  const Value linear = clamp(values, -kLinearRange, kLinearRange);
  const Value excess = log1p(abs(values - linear));
  return linear + where(values < 0, -excess, excess);
}

/// Where a category's or a bag's vector comes from: the layout's `keys`, or else its `ids` or its `bags`.
struct Embedded {
  std::string column;
  bool is_keyed;
  size_t index;
};

/// In the order of the columns, so that a keyed one changes nothing else in the model.
template <typename Plain>
std::vector<Embedded> in_order(const std::vector<Plain>& plain, const Layout& layout) {
  std::vector<Embedded> all;
  for (size_t place = 0; place <= plain.size(); ++place) {
    for (size_t i = 0; i < layout.keys.size(); ++i) {
      const Layout::Keyed& keyed = layout.keys[i];
      if (keyed.place == place && keyed.is_bag == std::is_same_v<Plain, Layout::Bag>)
        all.push_back({keyed.column, true, i});
    }
    if (place < plain.size()) all.push_back({plain[place].column, false, place});
  }
  return all;
}

Value keys_input(const Graph& graph, const Layout& layout, size_t index) {
  return graph.input(features::key_tensor(index), {kBatch, layout.keys[index].length}, DType::Int64);
}

// Every table starts from zero, so that a value seen rarely or never adds no noise.
Value keyed_vectors(const Graph& graph, const Layout& layout, size_t index, const std::string& prefix, int64_t dim) {
  return keyed::embedding(prefix + features::key_tensor(index), keys_input(graph, layout, index), dim, init::Fill{0});
}

// All these columns share one table, so that a step makes one lookup and workers exchange one set of rows.
Value plain_vectors(const Graph& graph, const Layout& layout, const std::string& prefix, int64_t dim) {
  std::vector<int64_t> firsts;
  firsts.reserve(layout.ids.size());
  int64_t rows = 0;
  for (const Layout::Id& id : layout.ids) firsts.push_back(std::exchange(rows, rows + id.size));
  const int64_t slots = std::ssize(firsts);
  const Value given = cast(graph.input("ids", {kBatch, slots}, DType::Int32), DType::Int64);
  return nn::embedding(prefix + "embedding", given + graph.constant(Tensor::of({slots}, firsts)), rows, dim,
                       Variable::Update::Lazy, init::Fill{0});
}

/// [batch, categories, dim].
Value category_vectors(const Graph& graph, const Layout& layout, const std::string& prefix, int64_t dim) {
  const std::optional<Value> plain =
      layout.ids.empty() ? std::nullopt : std::optional(plain_vectors(graph, layout, prefix, dim));
  std::vector<Value> runs;
  size_t taken = 0;
  for (size_t i = 0; i < layout.keys.size(); ++i) {
    const Layout::Keyed& keyed = layout.keys[i];
    if (keyed.is_bag) continue;
    if (keyed.place > taken) runs.push_back(slice(*plain, 1, taken, keyed.place - taken));
    taken = keyed.place;
    runs.push_back(keyed_vectors(graph, layout, i, prefix, dim));
  }
  if (runs.empty()) return *plain;
  if (taken < layout.ids.size()) runs.push_back(slice(*plain, 1, taken, layout.ids.size() - taken));
  return concat(runs, 1);
}

Value embedded_ids(const Graph& graph, const Layout& layout, const Architecture& architecture, size_t index,
                   nn::Mode mode) {
  const Part& part = architecture.parts[index];
  const std::string prefix = architecture.prefix_of(index);
  std::vector<float> scales;
  for (const auto& [column, is_keyed, slot] : in_order(layout.ids, layout)) {
    const bool is_frequent = !is_keyed && layout.ids[slot].role == Layout::IdRole::FrequentValue;
    const bool is_unused =
        !is_keyed && part.has_crosses && std::ranges::count(architecture.crosses.large, static_cast<int32_t>(slot)) > 0;
    scales.push_back(is_unused ? 0 : is_frequent ? static_cast<float>(architecture.scaling.frequent_values) : 1);
  }
  const int64_t slots = std::ssize(scales);
  const Value vectors = category_vectors(graph, layout, prefix, part.dim);
  Value factors = graph.constant(Tensor::of({slots, 1}, scales));
  if (part.id_dropout > 0 && mode == nn::Mode::Train) {
    factors = nn::dropout(prefix + "id_dropout", broadcast(factors, {kBatch, slots, 1}), part.id_dropout, mode);
  }
  return reshape(vectors * factors, {kBatch, slots * part.dim});
}

// The sum of its items' vectors, over the root of their number.
Value embedded_bag(const Graph& graph, const Layout& layout, const Embedded& bag, const std::string& prefix,
                   int64_t dim) {
  const auto pooled = [](const Value& is_present, const Value& vectors) {
    const Value present = expand_dims(cast(is_present, DType::Float32), 2);
    return sum(vectors * present, {1}) / sqrt(maximum(sum(present, {1}), 1));
  };
  if (bag.is_keyed) {
    const Value keys = keys_input(graph, layout, bag.index);
    return pooled(where(equal(keys, keyed::kNoKey), graph.scalar(0), 1),
                  keyed_vectors(graph, layout, bag.index, prefix, dim));
  }
  const std::string name = features::bag_tensor(bag.index);
  const Value ids = graph.input(name, {kBatch, layout.bags[bag.index].length}, DType::Int32);
  const int64_t rows = int64_t{layout.bags[bag.index].buckets} + 1;
  return pooled(ids > 0, nn::embedding(prefix + name, ids, rows, dim, Variable::Update::Lazy, init::Fill{0}));
}

}  // namespace

Inputs::Inputs(const Graph& graph, const features::Preprocessing& preprocessing, const Architecture& architecture,
               size_t part, const std::optional<Statistics>& statistics, nn::Mode mode) {
  const Layout layout = preprocessing.layout();
  const Part& shape = architecture.parts[part];
  const std::string prefix = architecture.prefix_of(part);
  if (!layout.values.empty())
    before_bins_.push_back(tamed_values(graph, preprocessing, layout, architecture.scaling.clip));
  if (!layout.bins.empty()) bins_.emplace(graph, layout);
  const std::vector<Embedded> categories = in_order(layout.ids, layout);
  const std::vector<Embedded> bags = in_order(layout.bags, layout);
  if (!categories.empty()) after_bins_.push_back(embedded_ids(graph, layout, architecture, part, mode));
  for (const Embedded& bag : bags) after_bins_.push_back(embedded_bag(graph, layout, bag, prefix, shape.dim));
  const bool has_crosses = statistics && shape.has_crosses;
  if (has_crosses) after_bins_.push_back(mode == nn::Mode::Train ? statistics->in_training() : statistics->in_use());

  // A gate is a factor for the values, the bins or the ids of one column. It learns faster than the weights, so a
  // column that tells nothing is turned down before they can fit its noise.
  constexpr double kPace = 5;
  std::map<std::pair<int64_t, std::array<std::string, 2>>, int32_t> numbers;
  std::vector<int32_t> gate_of_input;
  const auto add = [&](int64_t form, const std::array<std::string, 2>& columns, int64_t inputs) {
    const int32_t gate = numbers.try_emplace({form, columns}, numbers.size()).first->second;
    gate_of_input.insert(gate_of_input.end(), inputs, gate);
    columns_.insert(columns_.end(), inputs, columns);
  };
  for (const Layout::Value& value : layout.values) add(0, {value.column, value.column}, 1);
  for (const Layout::Bin& bin : layout.bins) add(1, {bin.column, bin.column}, bin.count);
  for (const Embedded& id : categories) add(2, {id.column, id.column}, shape.dim);
  for (const Embedded& bag : bags) add(2, {bag.column, bag.column}, shape.dim);
  for (int64_t input = 0; has_crosses && input < Statistics::kInputsOfPair; ++input) {
    for (const auto& [a, b] : architecture.crosses.pairs)
      add(3 + input, {layout.ids[a].column, layout.ids[b].column}, 1);
  }
  const Value logs =
      graph.variable({.name = prefix + "gates", .shape = {std::ssize(numbers)}, .initializer = init::Fill{0}});
  gates_ = take(exp(logs * kPace), graph.constant(Tensor::of({std::ssize(gate_of_input)}, gate_of_input)));
  if (!architecture.scaling.evens_bins) return;
  std::vector<float> scales(layout.values.size(), 1);
  for (const Layout::Bin& bin : layout.bins)
    scales.insert(scales.end(), bin.count, 1 / std::sqrt(static_cast<float>(bin.count)));
  scales.resize(columns_.size(), 1);
  gates_ = *gates_ * graph.constant(Tensor::of({std::ssize(scales)}, scales));
}

Value Inputs::spread_out() const {
  std::vector<Value> all = before_bins_;
  if (bins_) all.push_back(bins_->spread_out());
  all.insert(all.end(), after_bins_.begin(), after_bins_.end());
  return concat(all, 1) * *gates_;
}

// Where the bins are looked up, the gates act on the weights. The variables are the same as nn::linear has.
Value Inputs::linear(const std::string& name, int64_t outputs) const {
  if (!bins_ || !bins_->pays_to_look_up()) return nn::linear(name, spread_out(), outputs);
  const Graph graph = gates_->graph();
  std::vector<Value> others = before_bins_;
  others.insert(others.end(), after_bins_.begin(), after_bins_.end());
  const Value dense = concat(others, 1);
  const auto scope = graph.scope(name);
  const int64_t width = std::ssize(columns_);
  const init::Uniform by_fan_in{1 / std::sqrt(width)};
  const Value weight = graph.variable({graph.scoped("weight"), {width, outputs}, by_fan_in}) * expand_dims(*gates_, 1);
  const Value bias = graph.variable({graph.scoped("bias"), {outputs}, by_fan_in});
  const int64_t first_bin = *before_bins_.at(0).shape()[1].fixed();
  const int64_t past_bins = first_bin + bins_->count();
  Value of_dense = slice(weight, 0, 0, first_bin);
  if (past_bins < width) of_dense = concat({of_dense, slice(weight, 0, past_bins, width - past_bins)}, 0);
  return bins_->times(slice(weight, 0, first_bin, bins_->count())) + matmul(dense, of_dense) + bias;
}

std::optional<Value> exposure_of(const Graph& graph, const features::Preprocessing& preprocessing,
                                 const features::Label& label) {
  if (label.objective.exposure.empty()) return std::nullopt;
  const Layout layout = preprocessing.layout();
  const Value values = graph.input("values", {kBatch, layout.values.size()});
  return reshape(slice(values, 1, layout.value_of(label.objective.exposure), 1), {kBatch});
}

}  // namespace bivy::tabular
