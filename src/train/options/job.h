#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json.h"
#include "train/options/options.h"
#include "train/options/value.h"

namespace bivy::train {

/// As the data: whoever starts the job gives the rows.
inline constexpr std::string_view kFromCaller = "<iterable>";

/// In the folder `out`: the files and deleted rows of each lake table, as they were when the run began.
inline constexpr const char* kLakeSnapshots = "bivy-tables";
/// Those of a job that has not begun, and may yet be refused.
inline constexpr const char* kNewLakeSnapshots = "bivy-tables/new";

/// One option on which two jobs disagree.
struct Difference {
  std::string key;
  /// Such as `lr was 0.1 and is now 0.2`.
  std::string text;
};

/// The validated options of one `train` command, by dotted key. To read and write it, see job_file.h.
class Job {
 public:
  /// By the column's name and the key.
  using ColumnValues = std::map<std::pair<std::string, std::string>, Value>;

  /// The value that was given, or else the default. `auto` and "not set" give nullopt, or an empty list.
  /// `valid` answers to `number` or to `texts`, and `checkpoint_every` to `integer` or to `duration`.
  bool flag(std::string_view key) const;
  std::optional<int64_t> integer(std::string_view key) const;
  std::optional<double> number(std::string_view key) const;
  std::optional<std::string> text(std::string_view key) const;
  std::optional<std::chrono::duration<double>> duration(std::string_view key) const;
  std::optional<Integers> integers(std::string_view key) const;
  Texts texts(std::string_view key) const;
  Value value(std::string_view key) const;
  /// Of an option with NAME in its key, by name.
  std::map<std::string, Value> named(std::string_view key) const;
  /// Whether the option, or a key with a name in it, has been set to anything but `auto`.
  bool is_given(std::string_view key) const;
  /// Whether `model` is a path.
  bool has_own_model() const;
  /// The name of the model's kind.
  std::string model_kind() const;
  /// Whether the data is a stream, and not files.
  bool streams() const;
  /// Makes the file of one of its stream's stretches the data. It `streams` all the same.
  void read_stretch(const std::string& path);
  /// Whether it searches among options.
  bool tunes() const { return integer("trials") || text("budget"); }
  /// The label, and then the extra ones.
  Texts labels() const;
  /// The option, with `auto` worked out.
  int servers() const;
  /// {NAME: {KEY: value}}, for features::Settings::parse. It takes in `ignore`.
  Json columns() const;
  const ColumnValues& column_values() const { return columns_; }

  /// Sets an option or `columns.NAME.KEY`. An unknown key or a bad value is an InputError that opens with `place`.
  void set(std::string_view key, const Value& value, std::string_view place = "the job");
  /// Sets an option that is `auto`, and leaves any other alone: for defaults that follow the data or the model.
  void fill(std::string_view key, const Value& value);
  /// Lays `upper` over this job. Keys that its choices leave without use (Adam's, when it picks SGD) are dropped.
  void overlay(const Job& upper);

  /// Refuses a job that lacks a required option, or whose options contradict each other.
  void check() const;
  /// Whether the rest of the job gives `option` any meaning.
  bool uses(const Option& option) const { return why_unused(option).empty(); }

  /// The options with this `effect` that are not as in `earlier`. `auto` differs from every value, so fill in both
  /// jobs alike first.
  std::vector<Difference> differences(const Job& earlier, Effect effect = Effect::Trajectory) const;
  /// Refuses to continue `earlier` with options that change training, saying what changed.
  void check_resumes(const Job& earlier) const;

  /// The same job with every path passed through `convert`.
  Job with_paths(const std::function<std::string(std::string_view)>& convert) const;

 private:
  struct Given {
    Value value;
    std::string place;
  };

  template <typename T>
  std::optional<T> get(std::string_view key) const;
  void set_column(std::string_view name_and_key, const Value& value, std::string_view place);
  void check_all_are_used(bool optimizer_is_open) const;
  void check_servers() const;
  void check_tuning() const;
  std::string why_unused(const Option& option) const;

  std::map<std::string_view, Given> given_;
  /// By the option and the name.
  std::map<std::pair<std::string_view, std::string>, Value> named_;
  ColumnValues columns_;
  bool has_read_stretch_ = false;
};

}  // namespace bivy::train
