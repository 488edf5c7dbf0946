#include "models/predictor.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "cpu/backend.h"
#include "data/table_writer.h"
#include "features/as_columns.h"
#include "models/feeding.h"
#include "models/forward.h"
#include "models/inference.h"
#include "models/results.h"

namespace bivy::models {
namespace {

template <typename Visit>
void each_chunk(const data::Table& table, std::span<const std::string> columns, data::Irregularities& seen,
                const Visit& visit) {
  for (size_t piece = 0; piece < table.pieces().size(); ++piece) seen += table.each_chunk(piece, columns, visit);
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

}  // namespace

Predictor::Predictor(TrainedModel trained, ThreadPool& pool)
    : trained_(std::move(trained)), backend_(cpu::make_backend(pool)) {
  // A model is saved without its random keys, and some, such as a VAE, draw in use too.
  initialize(trained_.model.graph, 0, trained_.weights);
}

features::Encoder Predictor::encoder_for(const data::Table& table) const {
  Model model = trained_.model;
  match_columns(model, table.columns());
  return features::Encoder(std::move(model.preprocessing));
}

// Batches run across chunks, so that a loss over a whole batch does not depend on how the files are cut.
Metrics Predictor::evaluate(const data::Table& table) {
  Score score(trained_.model);
  Forward forward(trained_.model.graph, score.outputs(), trained_.weights, *backend_);
  TensorMap batch;
  int64_t filled = 0;
  const auto flush = [&] {
    const TensorMap rows = slice_rows(batch, 0, filled);
    score.add(forward.run(rows, std::exchange(filled, 0)), rows);
  };
  const features::Encoder encoder = encoder_for(table);
  each_chunk(table, encoder.preprocessing().columns(table.columns(), true), irregularities_,
             [&](const data::Chunk& chunk) {
               const TensorMap rows = encoder.encode(chunk, true);
               if (batch.empty()) batch = with_rows(rows, forward.rows_at_once());
               for (int64_t first = 0; first < chunk.rows();) {
                 const int64_t taken = std::min(forward.rows_at_once() - filled, chunk.rows() - first);
                 copy_rows(slice_rows(rows, first, taken), batch, filled);
                 first += taken;
                 filled += taken;
                 if (filled == forward.rows_at_once()) flush();
               }
             });
  if (filled > 0) flush();
  return score.metrics();
}

int64_t Predictor::predict(const data::Table& table, std::span<const std::string> keep, std::string_view out) {
  const features::Encoder encoder = encoder_for(table);
  Inference inference(trained_.model.graph, trained_.weights, *backend_);
  return write(table, encoder, keep, out, [&](const TensorMap& rows, int64_t count) {
    return columns_of(inference.forward().run_all(rows, count), encoder.preprocessing().label);
  });
}

int64_t Predictor::transform(const data::Table& table, std::span<const std::string> keep, std::string_view out) {
  const features::Encoder encoder = encoder_for(table);
  const features::Preprocessing& preprocessing = encoder.preprocessing();
  std::vector<std::string> kept(keep.begin(), keep.end());
  if (table.has_column(preprocessing.label.column)) kept.push_back(preprocessing.label.column);
  return write(table, encoder, kept, out,
               [&](const TensorMap& rows, int64_t /*count*/) { return features::as_columns(preprocessing, rows); });
}

int64_t Predictor::write(const data::Table& table, const features::Encoder& encoder, std::span<const std::string> keep,
                         std::string_view out,
                         const std::function<std::vector<data::NewColumn>(const TensorMap&, int64_t)>& make) {
  const features::Preprocessing& preprocessing = encoder.preprocessing();
  const std::vector<data::NewColumn> no_rows = make({}, 0);
  const std::vector<std::string> kept = kept_columns(table, keep, no_rows);
  std::vector<std::string> columns = preprocessing.columns(table.columns(), false);
  for (const std::string& name : kept) {
    if (std::ranges::count(columns, name) == 0) columns.push_back(name);
  }

  data::TableWriter writer(out);
  int64_t rows = 0;
  each_chunk(table, columns, irregularities_, [&](const data::Chunk& chunk) {
    writer.write(chunk, kept, make(encoder.encode(chunk, false), chunk.rows()));
    rows += chunk.rows();
  });
  if (rows == 0) writer.write(data::Chunk{}, kept, no_rows);
  writer.finish();
  return rows;
}

}  // namespace bivy::models
