#pragma once

#include <concepts>
#include <filesystem>
#include <initializer_list>
#include <map>
#include <string>
#include <vector>

// Training on tables. The work is done by the `bivy` program, as a child process that ends with the calling thread.
// Its progress goes to standard error, and its failures are thrown: as InputError when the data or options are at
// fault.
namespace bivy {

/// A value for an option, or data: a flag, a number, text, a path, or a list of them.
class Setting {
 public:
  template <std::same_as<bool> Flag>
  Setting(Flag flag) : items_{flag ? "true" : "false"} {}
  template <std::integral Integer>
    requires(!std::same_as<Integer, bool>)
  Setting(Integer number) : items_{std::to_string(number)} {}
  Setting(double number);
  template <std::convertible_to<std::filesystem::path> Text>
  Setting(const Text& text) : items_{std::filesystem::path(text).string()} {}
  Setting(std::initializer_list<Setting> list) {
    for (const Setting& item : list) append(item);
  }
  template <std::convertible_to<Setting> Item>
  Setting(const std::vector<Item>& list) {
    for (const Item& item : list) append(item);
  }

  /// As they would be typed on the command line.
  const std::vector<std::string>& items() const { return items_; }

 private:
  void append(const Setting& more) { items_.insert(items_.end(), more.items_.begin(), more.items_.end()); }

  std::vector<std::string> items_;
};

/// By the keys of job.toml, as in {{"label", "clicked"}, {"workers", 2}, {"model.hidden", {256, 128}}}.
using Options = std::map<std::string, Setting>;

/// A trained model. `data` is CSV or Parquet files, folders or globs, and `options` say how to read them: `csv.*`,
/// `column_names` and `threads`.
class Run {
 public:
  const std::filesystem::path& path() const { return path_; }

  /// Writes a row to `out`, a .csv, .parquet or .jsonl file, for each row of `data`, with the columns in `keep`.
  void predict(const Setting& data, const std::filesystem::path& out, const std::vector<std::string>& keep = {},
               const Options& options = {}) const;
  /// "rows", "loss", and "auc" and "accuracy", or "rmse". A metric that these rows do not define is NaN.
  std::map<std::string, double> evaluate(const Setting& data, const Options& options = {}) const;

 private:
  friend Run load(const std::filesystem::path& path);
  explicit Run(std::filesystem::path path) : path_(std::move(path)) {}

  std::filesystem::path path_;
};

/// Trains to the end. `options` must name the run folder, as "out". `data` may also be a job file.
Run train(const Setting& data, const Options& options);

/// An earlier run, or a saved model.
Run load(const std::filesystem::path& path);

}  // namespace bivy
