#include "models/predictor.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "data/table/table_writer.h"
#include "data/table/text_stream.h"
#include "features/as_columns.h"
#include "features/read_cell.h"
#include "models/feeding.h"
#include "models/forward.h"
#include "models/importance.h"
#include "models/inference.h"
#include "models/results.h"

namespace bivy::models {
namespace {

features::Encoder encoder_for(Model model, const data::Table& table) {
  match_columns(model, table.columns());
  return features::Encoder(std::move(model.preprocessing));
}

std::vector<std::string> kept_columns(const data::Table& table, std::span<const std::string> keep,
                                      std::span<const data::NewColumn> added) {
  std::vector<std::string> kept;
  for (const std::string& wanted : keep) {
    const std::string& name = table.column_named(wanted, "--keep");
    if (std::ranges::count(added, name, &data::NewColumn::name) > 0) {
      throw InputError("--keep: the output has a column {} of its own. Leave it out, or rename it.", quote(name));
    }
    if (std::ranges::count(kept, name) == 0) kept.push_back(name);
  }
  return kept;
}

/// A narrow row can have wide results. The count is a multiple of `batch`, so that the batches stay as they were.
int64_t rows_to_write_at_once(std::span<const data::NewColumn> columns, int64_t batch) {
  constexpr int64_t kMostValues = int64_t{1} << 21;
  int64_t width = 1;
  for (const data::NewColumn& column : columns) {
    const auto* tensor = std::get_if<Tensor>(&column.values);
    width += tensor != nullptr ? element_count(std::span(tensor->shape()).subspan(1)) : 1;
  }
  return std::max<int64_t>(kMostValues / width / batch, 1) * batch;
}

/// Collects rows into whole batches.
class Batches {
 public:
  Batches(int64_t size, std::function<void(const TensorMap&)> take) : size_(size), take_(std::move(take)) {}

  void add(const TensorMap& rows, Range which) {
    if (batch_.empty()) batch_ = with_rows(rows, size_);
    while (which.size() > 0) {
      const int64_t taken = std::min(size_ - filled_, which.size());
      copy_rows(slice_rows(rows, which.begin, taken), batch_, filled_);
      which.begin += taken;
      filled_ += taken;
      if (filled_ == size_) flush();
    }
  }

  void flush() {
    if (filled_ > 0) take_(slice_rows(batch_, 0, std::exchange(filled_, 0)));
  }

 private:
  int64_t size_;
  std::function<void(const TensorMap&)> take_;
  TensorMap batch_;
  int64_t filled_ = 0;
};

/// So that "250" and "250.0" are one group, as they would be one category.
std::string group_of(const features::Cell& cell) {
  std::string scratch;
  return data::as_utf8(features::read_key(cell, /*booleans=*/false, /*keeps_zeros=*/false, scratch));
}

}  // namespace

Predictor::Predictor(TrainedModel trained, const data::Table& table, ThreadPool& pool, features::Encoder::Skip skip,
                     const Device& device)
    : trained_(std::move(trained)),
      table_(table),
      encoder_(encoder_for(trained_.model, table)),
      skip_(std::move(skip)),
      backend_(backend_on(device, pool)) {}

void Predictor::encode(Range pieces, std::span<const std::string> columns, bool with_label,
                       const features::Encoder::Take& take) {
  for (int64_t piece = pieces.begin; piece < pieces.end; ++piece) {
    irregularities_ += table_.each_chunk(piece, columns, [&](const data::Chunk& chunk) {
      encoder_.encode_in_runs(chunk, with_label, take, skip_, &counts_);
    });
    for (const std::string& fault : std::exchange(irregularities_.bad_rows, {})) skip_(fault);
  }
}

// Batches run across chunks, so that a loss over a whole batch does not depend on how the files are cut.
Score Predictor::evaluate(Range pieces, const std::string& by) {
  Score score(trained_.model);
  backend_->keep(trained_.weights, "");
  if (!scoring_) scoring_.emplace(trained_.model.graph, score.outputs(), trained_.weights, *backend_);
  const auto run = [&](const TensorMap& rows) -> auto& { return scoring_->run(rows, rows.begin()->second.rows()); };
  Batches all(scoring_->rows_at_once(), [&](const TensorMap& rows) { score.add(run(rows), rows); });
  // A group's batches are small, since there may be many groups and few lengths of batch should need a plan.
  constexpr int64_t kRowsOfGroup = 64;
  std::map<std::string, Batches> groups;
  const auto batches_of = [&](const std::string& name) {
    const auto take = [&, name](const TensorMap& rows) { score.add_to_group(name, run(rows), rows); };
    const auto [group, is_new] = groups.try_emplace(name, std::min(kRowsOfGroup, scoring_->rows_at_once()), take);
    if (is_new) score.open_group(name);
    return &group->second;
  };

  std::vector<std::string> columns = encoder_.preprocessing().columns(table_.columns(), true);
  const std::string grouping = by.empty() ? "" : table_.column_named(by, "--by");
  if (!by.empty() && std::ranges::count(columns, grouping) == 0) columns.push_back(grouping);
  encode(pieces, columns, /*with_label=*/true, [&](const data::Chunk& chunk, const TensorMap& rows) {
    all.add(rows, {0, chunk.rows()});
    if (by.empty()) return;
    features::column_shaped(chunk, grouping, features::Column::Shape::Scalars)
        .map_cells([&](const features::Cell& cell) { return batches_of(group_of(cell)); },
                   [&](int64_t row, Batches* group) { group->add(rows, {row, row + 1}); });
  });
  all.flush();
  for (auto& [name, group] : groups) group.flush();
  return score;
}

TensorMap Predictor::results_for(const TensorMap& rows, int64_t count) {
  if (!inference_) inference_.emplace(trained_.model.graph, trained_.weights, *backend_);
  TensorMap results = inference_->forward().run_all(rows, count);
  if (const auto found = results.find(kContributions); found != results.end()) add_sizes(found->second, importance_);
  return results;
}

int64_t Predictor::predict(Range pieces, std::span<const std::string> keep, data::TableWriter& writer) {
  return write(pieces, keep, writer, [&](const TensorMap& rows, int64_t count) {
    return columns_of(results_for(rows, count), encoder_.preprocessing());
  });
}

int64_t Predictor::weigh_columns(Range pieces) {
  int64_t count = 0;
  encode(pieces, encoder_.preprocessing().columns(table_.columns(), false), /*with_label=*/false,
         [&](const data::Chunk& chunk, const TensorMap& rows) {
           results_for(rows, chunk.rows());
           count += chunk.rows();
         });
  return count;
}

int64_t Predictor::transform(Range pieces, std::span<const std::string> keep, data::TableWriter& writer) {
  const features::Preprocessing& preprocessing = encoder_.preprocessing();
  std::vector<std::string> kept(keep.begin(), keep.end());
  for (const features::Label* label : preprocessing.labels()) {
    if (table_.has_column(label->column)) kept.push_back(label->column);
  }
  return write(pieces, kept, writer,
               [&](const TensorMap& rows, int64_t /*count*/) { return features::as_columns(preprocessing, rows); });
}

int64_t Predictor::write(Range pieces, std::span<const std::string> keep, data::TableWriter& writer,
                         const std::function<std::vector<data::NewColumn>(const TensorMap&, int64_t)>& make) {
  const std::vector<data::NewColumn> no_rows = make({}, 0);
  const std::vector<std::string> kept = kept_columns(table_, keep, no_rows);
  std::vector<std::string> columns = encoder_.preprocessing().columns(table_.columns(), false);
  for (const std::string& name : kept) {
    if (std::ranges::count(columns, name) == 0) columns.push_back(name);
  }

  const int64_t most_rows = rows_to_write_at_once(no_rows, inference_ ? inference_->forward().rows_at_once() : 1);
  int64_t rows = 0;
  encode(pieces, columns, /*with_label=*/false, [&](const data::Chunk& chunk, const TensorMap& encoded) {
    for (int64_t first = 0; first < chunk.rows(); first += most_rows) {
      const int64_t count = std::min(most_rows, chunk.rows() - first);
      writer.write(chunk.slice(first, count), kept, make(slice_rows(encoded, first, count), count));
    }
    rows += chunk.rows();
  });
  if (rows == 0) writer.write(data::Chunk{}, kept, no_rows);
  return rows;
}

}  // namespace bivy::models
