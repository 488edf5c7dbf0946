#include "models/forward.h"

#include <algorithm>
#include <bit>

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

/// Of rows that have those lengths. It is no more than `most`.
int64_t suitable_rows(const Graph& graph, const Bindings& lengths, int64_t most) {
  constexpr int64_t kMostElements = int64_t{1} << 23U;
  for (int id = 0; id < graph.size(); ++id) {
    const std::optional<Dim> per_row = product(graph.node(id).types[0].shape).substitute(lengths).divided_by(kBatch);
    if (per_row) most = std::min(most, kMostElements / std::max<int64_t>(per_row->fixed().value_or(1), 1));
  }
  return std::max<int64_t>(most, 1);
}

/// Rows of any lengths are padded to the longest, so they go in smaller batches.
int64_t unsorted_rows(const Graph& graph, const VaryingLengths& lengths) {
  constexpr int64_t kMostRaggedRows = 32;
  return suitable_rows(graph, lengths.to_fit({}), lengths.empty() ? Forward::kMostRows : kMostRaggedRows);
}

size_t sorted_rows(const Graph& graph, const Bindings& lengths) {
  // More would pad more, and run no faster.
  constexpr int64_t kMostPositions = 1024;
  int64_t most = Forward::kMostRows;
  for (const auto& [name, length] : lengths) most = std::min(most, kMostPositions / *length.fixed());
  return std::bit_floor(static_cast<size_t>(suitable_rows(graph, lengths, most)));
}

}  // namespace

TensorMap& with_random_keys(const Graph& graph, const std::vector<std::string>& outputs, TensorMap& weights) {
  for (const int id : graph.ancestors(values_of(graph, outputs))) {
    if (graph.node(id).op != Op::Read) continue;
    const Variable& variable = graph.variables().at(graph.node(id).get<std::string>("variable"));
    if (variable.role == Variable::Role::State && !weights.contains(variable.name)) {
      weights[variable.name] = initial_value(variable, 0);
    }
  }
  return weights;
}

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
      lengths_(graph),
      rows_at_once_(fixed_batch_ ? *fixed_batch_ : unsorted_rows(graph, lengths_)),
      lookups_(cut_by ? cut_by : lookups_of(graph, outputs_, weights, backend)),
      function_(values_of(lookups_ && !cut_by ? lookups_->graph() : graph, outputs_), {},
                {backend, with_random_keys(graph, outputs_, weights)}) {}

const TensorMap& Forward::run(const TensorMap& rows, int64_t count) {
  if (fixed_batch_ && count != fixed_batch_) {
    throw InputError("the model takes exactly {} at a time, and {} left over. Give it a multiple of that.",
                     counted(*fixed_batch_, "row"), count == 1 ? "1 is" : with_commas(count) + " are");
  }
  const TensorMap trimmed = lengths_.empty() ? TensorMap() : lengths_.trimmed(rows);
  const TensorMap& feeds = lengths_.empty() ? rows : trimmed;
  const std::vector<Tensor>& results = function_.run(lookups_ ? lookups_->feeds(feeds) : feeds, count);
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

TensorMap Forward::run_some(const TensorMap& rows, int64_t count) {
  if (fixed_batch_ && count < rows_at_once_) return run_padded(rows, count);
  const int64_t rounded = rounds_batches_ ? static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count))) : count;
  const int64_t size = lengths_.empty() ? std::min(rounded, rows_at_once_) : rounded;
  if (size == count) return run(rows, count);
  const TensorMap filled = with_rows(rows, size);
  copy_rows(rows, filled, 0);
  const TensorMap spare = slice_rows(rows, 0, 1);
  for (int64_t row = count; row < size; ++row) copy_rows(spare, filled, row);
  return slice_rows(run(filled, size), 0, count);
}

void Forward::run_by_length(const TensorMap& rows, const TensorMap& results) {
  const std::vector<int64_t> order = lengths_.longest_first(rows);
  for (std::span rest(order); !rest.empty();) {
    const Bindings lengths = lengths_.to_fit(take_rows(rows, rest.first(1)));
    const size_t most = fixed_batch_ ? *fixed_batch_ : sorted_rows(graph_, lengths);
    const std::span<const int64_t> some = rest.first(std::min(most, rest.size()));
    TensorMap batch = take_rows(rows, some);
    if (some.size() == most) batch = lengths_.trimmed(batch, lengths_.to_fit(batch, VaryingLengths::Fit::Close));
    for (const auto& [name, result] : run_some(batch, std::ssize(some))) {
      put_rows(result, results.at(name), some);
    }
    rest = rest.subspan(some.size());
  }
}

TensorMap Forward::room_for_results(const TensorMap& rows, int64_t count) const {
  const Bindings longest = lengths_.to_fit(rows);
  TensorMap results;
  for (const std::string& name : outputs_) {
    Type type = graph_.output(name).type();
    if (const std::optional<std::string> dimension = type.shape.size() > 1 ? type.shape[1].name() : std::nullopt) {
      results[features::lengths_tensor(name)] =
          count == 0 ? Tensor(DType::Int32, {0}) : rows.at(features::lengths_tensor(*dimension)).clone();
    }
    type.shape.at(0) = count;
    const std::optional<Extents> extents =
        fixed_extents(longest.empty() ? type.shape : substitute(type.shape, longest));
    BIVY_CHECK(extents.has_value());
    results[name] = Tensor(type.dtype, *extents);
  }
  return results;
}

TensorMap Forward::run_all(const TensorMap& rows, int64_t count) {
  TensorMap results = room_for_results(rows, count);
  if (!lengths_.empty() && count > 0) {
    run_by_length(rows, results);
    return results;
  }
  for (int64_t first = 0; first < count; first += rows_at_once_) {
    const int64_t taken = std::min(rows_at_once_, count - first);
    copy_rows(run_some(slice_rows(rows, first, taken), taken), results, first);
  }
  return results;
}

}  // namespace bivy::models
