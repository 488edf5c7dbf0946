#pragma once

#include <memory>
#include <span>
#include <string>
#include <utility>

#include "base/range.h"
#include "base/thread_pool.h"
#include "compile/backend.h"
#include "data/table/table.h"
#include "data/table/table_writer.h"
#include "features/encoder.h"
#include "models/device.h"
#include "models/inference.h"
#include "models/model.h"
#include "models/score.h"

namespace bivy::models {

/// Applies a trained model to some of a table's pieces, in this process and in bounded memory.
class Predictor {
 public:
  /// `table` must outlive it. With a `skip`, bad rows go there and get no result.
  Predictor(TrainedModel trained, const data::Table& table, ThreadPool& pool, features::Encoder::Skip skip,
            const Device& device = {});

  /// The table holds the label too. With a column `by`, the rows that have each of its values are also scored apart.
  Score evaluate(Range pieces, const std::string& by = "");
  /// Writes a row for each of theirs: the `keep` columns, `prediction`, a classifier's `probability_<class>`s, and a
  /// network's other results. Gives the number of rows, and of none still writes the columns.
  int64_t predict(Range pieces, std::span<const std::string> keep, data::TableWriter& writer);
  /// The same, but with the encoded columns, and the label as it is if the table has it.
  int64_t transform(Range pieces, std::span<const std::string> keep, data::TableWriter& writer);

  /// Of an explainer: the sum of the sizes of each feature's contributions, to the rows that have been predicted since
  /// the last call.
  std::vector<double> take_importance() { return std::exchange(importance_, {}); }
  /// Adds to that, and writes nothing. Gives the number of rows.
  int64_t weigh_columns(Range pieces);

  /// What reading has passed over or repaired since the last call.
  data::Irregularities take_irregularities() { return std::exchange(irregularities_, {}); }
  /// What the model's columns have held since the last call.
  features::ColumnCounts take_counts() { return std::exchange(counts_, {}); }

 private:
  /// `make` gives the new columns of encoded rows, and of none.
  int64_t write(Range pieces, std::span<const std::string> keep, data::TableWriter& writer,
                const std::function<std::vector<data::NewColumn>(const TensorMap&, int64_t rows)>& make);
  TensorMap results_for(const TensorMap& rows, int64_t count);
  void encode(Range pieces, std::span<const std::string> columns, bool with_label, const features::Encoder::Take& take);

  TrainedModel trained_;
  const data::Table& table_;
  features::Encoder encoder_;
  features::Encoder::Skip skip_;
  std::unique_ptr<Backend> backend_;
  std::optional<Forward> scoring_;
  std::optional<Inference> inference_;
  data::Irregularities irregularities_;
  features::ColumnCounts counts_;
  std::vector<double> importance_;
};

}  // namespace bivy::models
