#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "base/json.h"
#include "train/run/run_paths.h"

namespace bivy::train {

/// A run's model, and the one before it. Only the holder of the run folder may use this.
/// Wherever a process dies in here, readers find a whole model, and the next holder completes the work.
class ModelStore {
 public:
  /// How far training had come when it made a model.
  struct Milestone {
    enum class Stage : uint8_t { Unfinished, EndOfStretch, Finished };

    Stage stage = Stage::Finished;
    int64_t step = 0;
    /// Where this command took up the run.
    int64_t first_step = 0;
    /// For a warm start that training never improved on: the path of the model that it started from.
    std::string unchanged_from;
  };

  explicit ModelStore(RunPaths paths) : paths_(std::move(paths)) {}

  /// Completes a replacement that was cut short, or drops one that had not yet taken effect.
  void recover() const;
  /// A new job begins, and the model that is here becomes an earlier job's.
  void begin_anew() const;
  /// Whether the model came from steps of the folder's present job.
  bool holds_trained_model() const;
  /// 0 if there is no model.
  int64_t version() const;
  /// The model's version, if it can be read and is not of the folder's present job. Anyone may ask this.
  std::optional<int64_t> earlier_version() const;

  /// Makes the model in the folder `draft` the run's, unless it is unfinished and the run has a better claim.
  /// Gives whether the run now holds that model.
  bool publish(const std::string& draft, const Milestone& milestone) const;
  /// A stream has ended, so the model of its last stretch is a finished one.
  void finish_stream() const;

  /// Makes a copy of another run's model this one's, and gives its version here. Refuses it unless it is still of
  /// `its_version` there.
  int64_t adopt(const std::string& path, int64_t its_version) const;
  /// Exchanges the model with the one before it, and gives the version that is now the run's.
  int64_t roll_back() const;

 private:
  /// What the model is to the folder's present job. Only a Finished, Earlier or Chosen one is guarded from unfinished
  /// ones.
  enum class State : uint8_t {
    Finished,
    /// From a stop, or from a stretch of a stream.
    Interim,
    /// From a stop before the first step.
    Untrained,
    /// An earlier job's.
    Earlier,
    /// Put there by a rollback, or from another run.
    Chosen,
  };

  State state() const;
  void set(State state) const;
  bool is_worth_keeping() const;
  /// Once the weights and the graph are in `.next`.
  void commit(const std::string& description, bool keeps_old) const;
  /// Where there is no model, and the other parts are in their places.
  void commit_first(const Json& description) const;
  void copy_to_previous() const;
  std::string next(std::string_view name) const;

  RunPaths paths_;
};

}  // namespace bivy::train
