#include "params/updater.h"

#include <bit>
#include <utility>

#include "nn/layers.h"

namespace bivy::params {
namespace {

constexpr const char* kIds = "ids";
constexpr const char* kRows = "rows";

}  // namespace

Updater::Updater(Graph model, optim::Optimizer optimizer, TensorMap& variables, Backend& backend)
    : model_(std::move(model)), optimizer_(std::move(optimizer)), variables_(variables), backend_(backend) {
  optimizer_.clip_norm.reset();
  optimizer_.clip_each_norm.reset();
  used_.insert(nn::kStepCount);
  variables_.try_emplace(nn::kStepCount, DType::Int64, Extents());
}

bool Updater::is_parameter(const std::string& name) const {
  return model_.variables().at(name).role == Variable::Role::Parameter;
}

exec::Function& Updater::function_for(const std::vector<std::string>& parameters, bool is_table) {
  if (const auto known = functions_.find(parameters); known != functions_.end()) return known->second;
  const Graph graph;
  std::map<std::string, Gradient> gradients;
  for (const std::string& name : parameters) {
    const Variable held{
        .name = name, .shape = variables_.at(name).shape(), .update = model_.variables().at(name).update};
    Gradient& gradient = gradients.try_emplace(name, graph.variable(held)).first->second;
    Shape shape = shape_of(held.shape);
    if (is_table) shape[0] = "touched";
    if (is_table) {
      gradient.add(Rows{graph.input(kIds, {shape[0]}, DType::Int64), graph.input(kRows, shape)});
    } else {
      gradient.add(graph.input(name, shape));
    }
  }
  const std::vector<Value> step = {optimizer_.apply(graph, gradients)};
  initialize(graph, 0, variables_);
  for (const auto& [name, variable] : graph.variables()) used_.insert(name);
  return functions_.try_emplace(parameters, std::vector<Value>(), step, exec::Environment{backend_, variables_})
      .first->second;
}

void Updater::expect(const std::vector<std::string>& whole) {
  std::vector<std::string> parameters;
  std::ranges::copy_if(whole, std::back_inserter(parameters), [&](const auto& name) { return is_parameter(name); });
  if (!parameters.empty()) function_for(parameters, false);
}

void Updater::run(exec::Function& function, const TensorMap& feeds, int64_t step) {
  variables_.at(nn::kStepCount).values<int64_t>()[0] = step - 1;
  function.run(feeds);
}

void Updater::apply(int64_t step, std::span<const ScaledSlices> parts) {
  TensorMap gradients;
  std::vector<std::string> parameters;
  for (const auto& [name, first] : parts.empty() ? TensorMap() : parts[0].slices->values) {
    if (parts[0].slices->ids.contains(name)) {
      if (variables_.contains(name)) apply_table(step, name, parts);
    } else if (!is_parameter(name)) {
      std::ranges::copy(first.bytes(), variables_.at(name).bytes().begin());
    } else if (parameters.push_back(name); parts.size() == 1 && parts[0].scale == 1) {
      gradients[name] = first;
    } else {
      const Tensor& sum = gradients[name] = Tensor(DType::Float32, first.shape());
      for (const auto& [slices, scale] : parts)
        add_scaled(slices->values.at(name).values<float>(), scale, sum.values<float>().data());
    }
  }
  if (!parameters.empty()) run(function_for(parameters, false), gradients, step);
  variables_.at(nn::kStepCount).values<int64_t>()[0] = step;
}

// The parts go end to end, and the graph adds up the rows that they share. To need few plans, they are padded to a
// power of two, with zeros for a row that is there already.
void Updater::apply_table(int64_t step, const std::string& table, std::span<const ScaledSlices> parts) {
  std::vector<int64_t> ids;
  for (const ScaledSlices& part : parts)
    std::ranges::copy(part.slices->ids.at(table).values<int64_t>(), std::back_inserter(ids));
  Extents shape = variables_.at(table).shape();
  if (shape[0] == 0 || (ids.empty() && model_.variables().at(table).update == Variable::Update::Lazy)) return;
  shape[0] = static_cast<int64_t>(std::bit_ceil(std::max<size_t>(ids.size(), 64)));
  ids.resize(shape[0], ids.empty() ? 0 : ids[0]);
  const Tensor rows(DType::Float32, shape);
  float* next = rows.values<float>().data();
  for (const auto& [slices, scale] : parts) {
    add_scaled(slices->values.at(table).values<float>(), scale, next);
    next += slices->values.at(table).size();
  }
  run(function_for({table}, true), {{kIds, Tensor::of({shape[0]}, ids)}, {kRows, rows}}, step);
}

}  // namespace bivy::params
