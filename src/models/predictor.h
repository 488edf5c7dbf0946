#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/thread_pool.h"
#include "compile/backend.h"
#include "data/table.h"
#include "data/table_writer.h"
#include "features/encoder.h"
#include "models/model.h"
#include "models/score.h"

namespace bivy::models {

/// Applies a trained model to tables, in this process and in bounded memory.
class Predictor {
 public:
  Predictor(TrainedModel trained, ThreadPool& pool);

  /// The table holds the label too.
  Metrics evaluate(const data::Table& table);
  /// Writes a row for each of the table's: the `keep` columns, `prediction`, a classifier's `probability_<class>`s, and
  /// a network's other results.
  /// Gives the number of rows.
  int64_t predict(const data::Table& table, std::span<const std::string> keep, std::string_view out);
  /// The same, but with the encoded columns, and the label as it is if the table has it.
  int64_t transform(const data::Table& table, std::span<const std::string> keep, std::string_view out);

  /// What reading has passed over or repaired so far.
  const data::Irregularities& irregularities() const { return irregularities_; }

 private:
  /// `make` gives the new columns of encoded rows, and of none.
  int64_t write(const data::Table& table, const features::Encoder& encoder, std::span<const std::string> keep,
                std::string_view out,
                const std::function<std::vector<data::NewColumn>(const TensorMap&, int64_t rows)>& make);
  features::Encoder encoder_for(const data::Table& table) const;

  TrainedModel trained_;
  std::unique_ptr<Backend> backend_;
  data::Irregularities irregularities_;
};

}  // namespace bivy::models
