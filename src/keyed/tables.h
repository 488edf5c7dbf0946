#pragma once

#include "base/tensor_source.h"
#include "keyed/table.h"
#include "nn/optimizer.h"

namespace bivy::keyed {

/// What one process holds of a model's keyed tables: a server's buckets, or on a worker all of them.
class Tables {
 public:
  struct Settings {
    Graph model;
    Policies policies;
    optim::Optimizer optimizer;
    uint64_t seed = 0;
    Range buckets = kAllBuckets;
  };

  /// The tables as they are now, or as they were at their best.
  struct Series {
    bool is_best = false;
    /// For the best. The others are of whatever step training has reached.
    int64_t step = 0;
    std::map<std::string, Table, std::less<>> tables;

    /// A segment of each table, under the full names of their parts.
    TensorMap changes(int64_t now, Range buckets, std::optional<int64_t> since) const;
  };

  explicit Tables(Settings settings);

  const Settings& settings() const { return settings_; }
  bool empty() const { return live_.tables.empty(); }
  bool contains(std::string_view table) const { return live_.tables.contains(table); }
  Table& at(const std::string& table) { return live_.tables.at(table); }
  const Table& at(const std::string& table) const { return live_.tables.at(table); }
  /// Whether a tensor of a checkpoint or of a step is one of the tables, its optimizer's state or part of a segment.
  bool owns(std::string_view tensor) const;

  /// The live one first.
  std::vector<const Series*> series() const;
  void keep_best(int64_t step);
  void forget_best() { best_.reset(); }

  /// Applies the segments among `tensors`, which are those of a checkpoint of `step`, or with 0 a model's weights.
  void restore(const TensorSources& tensors, int64_t step);

 private:
  Series& series_for(const PartName& name);

  Settings settings_;
  Series live_;
  std::optional<Series> best_;
};

}  // namespace bivy::keyed
