#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/tensor.h"
#include "models/list_tally.h"
#include "models/metrics.h"
#include "models/model.h"
#include "models/tallies.h"

namespace bivy::models {

/// Adds up a model's metrics batch by batch.
class Score {
 public:
  /// The first for a graph may add outputs to it. It is an InputError if the model has no label to be scored against.
  explicit Score(const Model& model);

  /// The outputs of the model's graph that it needs.
  const std::vector<std::string>& outputs() const { return outputs_; }
  /// `results` are those outputs for `rows`, which are encoded with their label.
  void add(const TensorMap& results, const TensorMap& rows) { add_to(all_, results, rows); }
  /// The same for the metrics of one group of rows, which are kept apart. Opening too many is an InputError.
  void open_group(const std::string& name) { group(name); }
  void add_to_group(const std::string& name, const TensorMap& results, const TensorMap& rows);

  /// For `merge` in another worker.
  std::string to_bytes() const;
  void merge(std::string_view bytes);

  int64_t rows() const { return all_.totals.rows; }
  /// It is an InputError if the rows have no weight between them.
  Metrics metrics();

  static constexpr size_t kMostGroups = 1000;

 private:
  /// How one label is compared with the model's results.
  struct Comparison {
    enum class Task : uint8_t { Classes, OneHot, Amounts };

    Task task;
    std::string column;
    /// An output of the graph.
    std::string predicted;
    /// An output too if there is one of this name, and otherwise an input.
    std::string truth;
    /// How many values are predicted for each answer.
    size_t width = 1;
    /// Where among the encoded values the exposure is, and its mean in training.
    std::optional<std::pair<int64_t, double>> exposure;
  };
  struct Totals {
    int64_t rows = 0;
    double weight = 0;
    double own_loss = 0;
    /// Labels that lie between two classes. With any, no answer is simply right.
    int64_t soft_labels = 0;
  };
  struct Sums {
    void write(std::string& bytes) const;
    void merge(std::string_view& bytes);

    Totals totals;
    /// One for each comparison.
    std::vector<std::variant<ClassTally, AmountTally, ListTally>> tallies;
  };

  void follow_built_in(const Model& model);
  void follow_classifier(const Model& model, const Shape& labels);
  void follow_loss(const Model& model);
  void compare_classes(Comparison comparison, const features::Label& label, bool are_probabilities);
  void compare_amounts(Comparison comparison, const features::Label& label, bool is_fitted);
  void compare_lists(Comparison comparison);
  Sums& group(const std::string& name);
  void add_to(Sums& sums, const TensorMap& results, const TensorMap& rows) const;
  void compare(size_t index, Sums& sums, const TensorMap& results, const TensorMap& rows) const;
  Metrics metrics_of(Sums& sums) const;

  std::vector<std::string> outputs_;
  std::vector<Comparison> comparisons_;
  bool weighted_;
  /// The output that is the loss. If it is empty, the loss is worked out from the comparisons.
  std::string own_loss_;
  Sums all_;
  Sums empty_group_;
  std::map<std::string, Sums> groups_;
};

}  // namespace bivy::models
