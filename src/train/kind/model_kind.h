#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "features/preprocessing.h"
#include "models/model.h"
#include "train/kind/preparer.h"
#include "train/kind/scorer.h"
#include "train/options/model_options.h"

namespace bivy {
class ThreadPool;
}
namespace bivy::serve {
class Servable;
struct Hardware;
}  // namespace bivy::serve

namespace bivy::train {

struct EncodedStretch {
  std::vector<data::CacheFile> rows;
  /// The model that trains on them. It has the same variables as before.
  std::string model;
  data::Irregularities seen;
};

/// All that is particular to one kind of model. The rest of the job layer knows a model only through this.
/// To add a kind, implement it in a folder of train/kinds, and add a line to train/registry/model_kinds.cpp.
class ModelKind : public ModelOptions {
 public:
  /// Turns a batch of the cache's rows into the graph's inputs. They last until the next call.
  using MakeInputs = std::function<TensorMap(const TensorMap& rows)>;

  /// Whether a model is of this kind, where it does not say: it was saved in format 1, or has not been trained.
  virtual bool recognises(const models::Model& /*model*/) const { return false; }

  // Training.

  /// Runs in the coordinator. Opens the job's data, and refuses a job that does not fit it.
  virtual std::unique_ptr<Preparer> open(const Preparer::Setting& setting) const = 0;
  /// Runs in a worker, for a KindTask that the preparer gave out. `table` and `cache` have the paths by which the
  /// worker reaches them. The first is null if the task has none.
  virtual Work piece_work(const Job& job, const KindTask& task, const data::Table* table,
                          const std::string& cache) const;
  /// Runs in a worker. Empty if the cache's rows are the inputs.
  virtual MakeInputs inputs_maker(const Job& job, const models::Model& model, const std::string& cache) const;
  /// Runs in a worker. By default, it compares the model's predictions with the rows' labels.
  virtual std::unique_ptr<Scorer> scorer(const models::Model& model, const std::string& cache) const;
  /// Runs in the first worker. Gives the tensors that a saved model holds beside its `weights`. `is_last` says that the
  /// job has done all that it was asked to, so that slow work is worth its while. That must `check_in` now and then.
  virtual TensorSources attachments(const models::Model& /*model*/, const TensorSources& /*weights*/,
                                    const std::string& /*cache*/, ThreadPool& /*pool*/, bool /*is_last*/,
                                    const std::function<void()>& /*check_in*/) const {
    return {};
  }
  /// The files in the cache's folder of tables that a saved model holds too.
  virtual std::vector<std::string> table_files(const models::Model& /*model*/) const { return {}; }
  /// Runs in the coordinator, for the stretch of a stream that follows `step`. Nothing if it is to be encoded as any
  /// table's rows are.
  virtual std::optional<EncodedStretch> encode_stretch(const Job& /*job*/, const RunPaths& /*paths*/,
                                                       const models::Model& /*model*/, const data::Table& /*stretch*/,
                                                       int64_t /*step*/) const {
    return std::nullopt;
  }
  /// How it would fit the columns of a table of this size. It may fill in the job's defaults.
  virtual features::FitOptions fit_options(Job& job, int64_t rows, int64_t columns) const;

  // Tuning.

  /// An option, and the values to try for it. Neighbours in the list should be alike.
  struct Dimension {
    std::string key;
    std::vector<Value> values;
  };
  struct Member {
    models::StoredModel trained;
    double share = 1;
  };

  /// For a job that has its defaults filled in. By default, it has the optimizer's options.
  virtual std::vector<Dimension> search_space(const Job& job, const models::Model& model) const;
  /// The model as it would have been made with the job's options, which differ only within the search space, to
  /// train on that many rows.
  virtual models::Model trial_model(models::Model model, const Job& /*job*/, int64_t /*rows*/) const { return model; }
  /// Whether `blend` takes more than one member.
  virtual bool can_blend() const { return false; }
  /// One model that predicts the mean of the members' predictions.
  virtual models::StoredModel blend(const std::vector<Member>& members) const { return members.at(0).trained; }

  // Use.

  virtual bool can_explain() const { return false; }
  /// A model that takes the same rows, and gives kBase and kContributions for the label of that index.
  virtual models::TrainedModel explainer(const models::TrainedModel& trained, size_t label) const;

  /// Refuses the model at `path`, if this kind gives no prediction for a table's row.
  virtual void check_predicts_rows(std::string_view /*path*/) const {}
  /// `stored` is the model at `path`.
  virtual std::unique_ptr<serve::Servable> serve(models::StoredModel stored, std::string_view path,
                                                 const serve::Hardware& hardware) const;
  /// Beside onnx and stablehlo, which any model that predicts rows has.
  virtual std::vector<std::string> export_formats() const { return {}; }
  /// Writes the model at `path` in one of those formats. Gives a line for the user.
  virtual std::string export_model(const std::string& path, const std::string& format, const std::string& out) const;

 protected:
  /// To two digits.
  static std::vector<Value> multiples_of(double base, const std::vector<double>& factors);
};

/// The registry. The first is the default.
const std::vector<const ModelKind*>& model_kinds();

const ModelKind& kind_of(const Job& job);
/// A kind that this release lacks is an InputError.
const ModelKind& kind_of(const models::Model& model);

/// Of every kind.
std::vector<std::string> export_formats();
/// An unknown format is an InputError.
const ModelKind& kind_that_exports(const std::string& format);

}  // namespace bivy::train
