#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "features/tally.h"
#include "features/word_map.h"

// Mergeable statistics of a stream of finite numbers.
namespace bivy::features {

struct Repeat {
  double value;
  int64_t count;
};

struct Moments {
  /// Of those among `values` that are in_range.
  static Moments of(std::span<const double> values);

  void add(double value, int64_t times = 1);
  void merge(const Moments& other);
  /// Of the population, as scikit-learn's StandardScaler has it.
  double deviation() const;

  static void fields(auto& self, auto& visit) { visit(self.count, self.min, self.max, self.mean, self.squares); }

  int64_t count = 0;
  double min = std::numeric_limits<double>::infinity();
  double max = -std::numeric_limits<double>::infinity();
  double mean = 0;
  /// The sum of squared distances from the mean.
  double squares = 0;
};

/// A quantile sketch (Manku, Rajagopalan and Lindsay): a value on level h stands for 2^h values, and a full level
/// passes every second one up. Exact below kLevelSize values.
class QuantileSketch {
 public:
  static constexpr size_t kLevelSize = 1024;

  /// They are sorted by value.
  void add(std::span<const Repeat> repeats);
  void merge(const QuantileSketch& other);
  /// The quantiles at 0, 1 / intervals, ..., 1, interpolated as NumPy does. There must be a value.
  std::vector<double> quantiles(int64_t intervals) const;

  static void fields(auto& self, auto& visit) { visit(self.count_, self.levels_); }

 private:
  void append(size_t level, std::span<const double> values);
  void compact();

  int64_t count_ = 0;
  /// Each is sorted.
  std::vector<std::vector<double>> levels_;
};

class Summary {
 public:
  Summary() = default;
  /// Counts up to `capacity` distinct values exactly.
  explicit Summary(int64_t capacity) : repeats_(capacity) {}

  /// The result depends on the order of the values, and not on how they are shared among calls.
  void add(std::span<const double> values);
  void merge(const Summary& other);

  Moments moments() const;
  int64_t distinct() const;
  /// As QuantileSketch's, with exact ends.
  std::vector<double> quantiles(int64_t intervals) const;
  /// The values counted at least `least` times, by falling count and then by value.
  std::vector<Repeat> commonest(int64_t least = 1) const;

  static void fields(auto& self, auto& visit) { visit(self.recent_, self.moments_, self.sketch_, self.repeats_); }

 private:
  void settle();
  /// Gives `ask(summary)`, for a summary that has taken in the recent values.
  template <typename Ask>
  auto settled(const Ask& ask) const;

  /// Only counted so far, so that a value is sorted and summed once however often it comes.
  WordMap<int64_t> recent_;
  Moments moments_;
  QuantileSketch sketch_;
  Tally repeats_;
};

}  // namespace bivy::features
