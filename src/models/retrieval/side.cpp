#include "models/retrieval/side.h"

#include <arrow/array/util.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "features/column.h"
#include "features/fit_column.h"
#include "nn/layers.h"

namespace bivy::models::retrieval {
namespace {

/// A float holds every whole number up to this.
constexpr int64_t kMostSideIds = int64_t{1} << 24;
constexpr int64_t kSideHiddenUnits = 32;

}  // namespace

SideColumns::SideColumns(features::Preprocessing preprocessing) : layout_(preprocessing.layout()) {
  const auto check = [](const std::string& column, int64_t ids) {
    if (ids < kMostSideIds) return;
    throw InputError("column {} would have {}, and a side column must have under {}. Lower its buckets.", quote(column),
                     counted(ids, "id"), with_commas(kMostSideIds));
  };
  if (!layout_.keys.empty()) {
    throw InputError("column {} is a side column, and cannot be keyed. Pass encoding=hash.",
                     quote(layout_.keys[0].column));
  }
  width_ = 1 + std::ssize(layout_.values) + std::ssize(layout_.ids);
  for (const features::Layout::Id& id : layout_.ids) check(id.column, id.size);
  for (const features::Layout::Bag& bag : layout_.bags) {
    check(bag.column, bag.buckets);
    width_ += bag.length;
  }
  encoder_.emplace(std::move(preprocessing));
}

SideColumns SideColumns::fit(const features::Profile& profile, const features::Settings& settings,
                             const std::function<void(std::string_view)>& note) {
  const features::Judge judge(profile, settings);
  features::Preprocessing preprocessing;
  // A row stands for many events, so a value that only two rows share is worth learning.
  const features::FitOptions options{.max_bins = 0, .max_frequent_values = 0, .min_count = 2};
  for (const features::ColumnProfile& column : profile.columns()) {
    features::ColumnFit one = features::fit_column(column, judge, settings, options);
    if (!one.verdict.problem.empty()) throw InputError("{}", one.verdict.problem);
    std::ranges::for_each(one.notes, note);
    if (!one.verdict.reason.empty())
      note(fmt::format("Column {} is ignored: {}.", quote(column.name), one.verdict.reason));
    if (one.feature) preprocessing.features.push_back(std::move(*one.feature));
  }
  return preprocessing.features.empty() ? SideColumns() : SideColumns(std::move(preprocessing));
}

SideColumns SideColumns::from_json(const Json& json) {
  return json.is_null() ? SideColumns() : SideColumns(features::Preprocessing::from_json(json));
}

Json SideColumns::to_json() const { return encoder_ ? encoder_->preprocessing().to_json() : Json(); }

std::vector<std::string> SideColumns::names() const {
  std::vector<std::string> columns;
  if (empty()) return columns;
  for (const features::Feature& feature : encoder_->preprocessing().features) columns.push_back(feature.column);
  return columns;
}

data::Chunk SideColumns::with_all_columns(data::Chunk chunk) const {
  for (const std::string& name : names()) {
    if (features::Column::is_in(chunk, name)) continue;
    const auto nulls = arrow::MakeArrayOfNull(arrow::null(), chunk.rows()).ValueOrDie();
    chunk.batch = chunk.batch->AddColumn(0, name, nulls).ValueOrDie();
  }
  return chunk;
}

Tensor SideColumns::flattened(const TensorMap& encoded, int64_t rows) const {
  Tensor flat(DType::Float32, {rows, width_});
  const std::span<float> cells = flat.values<float>();
  for (int64_t row = 0; row < rows; ++row) cells[row * width_] = 1;
  int64_t first = 1;
  const auto append = [&](const std::string& name) {
    const auto found = encoded.find(name);
    if (found == encoded.end()) return;
    const int64_t count = found->second.shape()[1];
    for (int64_t i = 0; i < rows * count; ++i) {
      cells[(i / count * width_) + first + (i % count)] = static_cast<float>(found->second.at(i));
    }
    first += count;
  };
  append("values");
  append("ids");
  for (size_t i = 0; i < layout_.bags.size(); ++i) append(features::bag_tensor(i));
  return flat;
}

Tensor SideColumns::encode(const data::Chunk& chunk) const {
  return flattened(encoder_->encode(with_all_columns(chunk), /*with_label=*/false), chunk.rows());
}

void SideColumns::encode(const data::Chunk& chunk, IdColumn& ids, const Skip& skip,
                         const std::function<void(std::string_view, std::span<const float>)>& take) const {
  const auto take_run = [&](const data::Chunk& run, const TensorMap& encoded) {
    const Tensor flat = empty() ? Tensor(DType::Float32, {run.rows(), 0}) : flattened(encoded, run.rows());
    for (int64_t row = 0; const std::string& id : ids.read(run)) {
      if (id.empty()) {
        reject_row(ids.missing_in(run, row), skip);
      } else {
        take(id, flat.values<float>().subspan(row * width_, width_));
      }
      ++row;
    }
  };
  if (empty()) {
    take_run(chunk, {});
  } else {
    encoder_->encode_in_runs(with_all_columns(chunk), /*with_label=*/false, take_run, skip);
  }
}

Value SideColumns::embed(const std::string& name, const Value& rows, int64_t dim) const {
  using namespace ops;
  const Graph& graph = rows.graph();
  const auto scope = graph.scope(name);
  int64_t first = 0;
  const auto next = [&](int64_t count) { return slice(rows, -1, std::exchange(first, first + count), count); };
  // From zero, so that a value seen rarely or never adds no noise.
  const auto vectors = [&](const std::string& table, const Value& ids, int64_t size) {
    return nn::embedding(table, ids, size, dim, Variable::Update::Lazy, init::Fill{0});
  };
  const Value is_described = next(1);
  Value total = graph.scalar(0);
  if (const int64_t count = std::ssize(layout_.values); count > 0) {
    const Value values = clamp(next(count), -4, 4);
    const Value both = concat({values, relu(nn::linear("hidden", values, kSideHiddenUnits))}, -1);
    total = matmul(both, graph.variable({graph.scoped("values"), {count + kSideHiddenUnits, dim}, init::Fill{0}}));
  }
  if (const int64_t count = std::ssize(layout_.ids); count > 0) {
    std::vector<int64_t> firsts;
    firsts.reserve(count);
    int64_t size = 0;
    for (const features::Layout::Id& id : layout_.ids) firsts.push_back(std::exchange(size, size + id.size));
    const Value ids = cast(next(count), DType::Int64) + graph.constant(Tensor::of({count}, firsts));
    total = total + sum(vectors("ids", ids, size), {-2});
  }
  for (size_t i = 0; const features::Layout::Bag& bag : layout_.bags) {
    const Value ids = next(bag.length);
    const Value present = expand_dims(cast(ids > 0, DType::Float32), -1);
    const Value all = vectors(features::bag_tensor(i++), cast(ids, DType::Int64), int64_t{bag.buckets} + 1);
    total = total + (sum(all * present, {-2}) / sqrt(maximum(sum(present, {-2}), 1)));
  }
  return total * is_described;
}

}  // namespace bivy::models::retrieval
