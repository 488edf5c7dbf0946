#include "models/forward.h"

#include <algorithm>

#include "base/text.h"
#include "models/network.h"
#include "params/saved_lookups.h"

namespace bivy::models {
namespace {

std::vector<Value> values_of(const Graph& graph, const std::vector<std::string>& outputs) {
  std::vector<Value> values;
  values.reserve(outputs.size());
  for (const std::string& name : outputs) values.push_back(graph.output(name));
  return values;
}

int64_t suitable_rows(const Graph& graph) {
  constexpr int64_t kMostElements = int64_t{1} << 23U;
  int64_t widest = 1;
  for (int id = 0; id < graph.size(); ++id) {
    const std::optional<Dim> per_row = product(graph.node(id).types[0].shape).divided_by(kBatch);
    if (per_row) widest = std::max(widest, per_row->fixed().value_or(1));
  }
  return std::clamp<int64_t>(kMostElements / widest, 1, Forward::kMostRows);
}

}  // namespace

std::shared_ptr<params::SavedLookups> lookups_of(const Graph& graph, const std::vector<std::string>& outputs,
                                                 const TensorMap& weights, Backend& backend) {
  if (keyed::tables_in(graph).empty()) return nullptr;
  return std::make_shared<params::SavedLookups>(graph, outputs, weights, backend);
}

TensorMap slice_rows(const TensorMap& tensors, int64_t first, int64_t count) {
  TensorMap views;
  for (const auto& [name, tensor] : tensors) views[name] = tensor.slice_rows(first, count);
  return views;
}

void copy_rows(const TensorMap& from, const TensorMap& into, int64_t first) {
  for (const auto& [name, tensor] : from) {
    std::ranges::copy(tensor.bytes(), into.at(name).slice_rows(first, tensor.rows()).bytes().begin());
  }
}

TensorMap with_rows(const TensorMap& tensors, int64_t count) {
  TensorMap zeros;
  for (const auto& [name, tensor] : tensors) {
    Extents shape = tensor.shape();
    shape.at(0) = count;
    zeros[name] = Tensor(tensor.dtype(), shape);
  }
  return zeros;
}

Forward::Forward(const Graph& graph, std::vector<std::string> outputs, TensorMap& weights, Backend& backend,
                 const std::shared_ptr<params::SavedLookups>& cut_by)
    : graph_(graph),
      outputs_(std::move(outputs)),
      fixed_batch_(fixed_batch(graph)),
      rows_at_once_(fixed_batch_ ? *fixed_batch_ : suitable_rows(graph)),
      lookups_(cut_by ? cut_by : lookups_of(graph, outputs_, weights, backend)),
      function_(values_of(lookups_ && !cut_by ? lookups_->graph() : graph, outputs_), {}, {backend, weights}) {}

const TensorMap& Forward::run(const TensorMap& rows, int64_t count) {
  if (fixed_batch_ && count != fixed_batch_) {
    throw InputError("the model takes exactly {} at a time, and {} left over. Give it a multiple of that.",
                     counted(*fixed_batch_, "row"), count == 1 ? "1 is" : with_commas(count) + " are");
  }
  const std::vector<Tensor>& results = function_.run(lookups_ ? lookups_->feeds(rows) : rows, count);
  for (size_t i = 0; i < results.size(); ++i) results_[outputs_[i]] = results[i];
  return results_;
}

// Padding is harmless only if rows do not see each other, so it is tried in two ways that must agree.
TensorMap Forward::run_padded(const TensorMap& rows, int64_t count) {
  const TensorMap padded = with_rows(rows, rows_at_once_);
  copy_rows(rows, padded, 0);
  TensorMap results = slice_rows(run(padded, rows_at_once_), 0, count);
  for (auto& [name, result] : results) result = result.clone();
  for (int64_t row = count; row < rows_at_once_; ++row) copy_rows(slice_rows(rows, 0, 1), padded, row);
  if (results != slice_rows(run(padded, rows_at_once_), 0, count)) {
    throw InputError("the model mixes the {} of its fixed batch, so it cannot predict a table row by row.",
                     counted(rows_at_once_, "row"));
  }
  return results;
}

TensorMap Forward::run_all(const TensorMap& rows, int64_t count) {
  TensorMap all;
  for (const std::string& name : outputs_) {
    const Type type = graph_.output(name).type();
    Shape shape = type.shape;
    shape.at(0) = count;
    const std::optional<Extents> extents = fixed_extents(shape);
    BIVY_CHECK(extents.has_value());
    all[name] = Tensor(type.dtype, *extents);
  }
  for (int64_t first = 0; first < count; first += rows_at_once_) {
    const int64_t taken = std::min(rows_at_once_, count - first);
    const TensorMap some = slice_rows(rows, first, taken);
    copy_rows(fixed_batch_ && taken < rows_at_once_ ? run_padded(some, taken) : run(some, taken), all, first);
  }
  return all;
}

}  // namespace bivy::models
