#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.h"

namespace bivy::features {

/// Counts the rows of each class under each key of a Split, and chooses the keys to hold out.
class SplitCensus {
 public:
  /// Without `has_classes`, all rows count as of class 0.
  explicit SplitCensus(bool has_classes) : has_classes_(has_classes) {}

  /// `encoded` holds a row for each key.
  void add(std::span<const uint64_t> keys, const TensorMap& encoded);
  /// For `merge` in another process of this release.
  std::string to_bytes();
  void merge(std::string_view bytes);

  /// How many keys differ.
  int64_t keys();

  struct Choice {
    /// Sorted.
    std::vector<uint64_t> held_out;
    /// Of the other rows: how many there are, how many each class has, and the mean and deviation of the encoded label.
    int64_t rows = 0;
    std::map<int64_t, int64_t> counts;
    double mean = 0;
    double deviation = 0;
  };
  /// Holds out `share` of the rows, and of each class, as nearly as whole keys allow. Every class keeps a row to train
  /// on.
  Choice choose(double share);
  /// Holds out just that key.
  Choice choose_key(uint64_t key);

  struct Entry {
    uint64_t key;
    int64_t label;
    int64_t rows;
    double sum;
    double squares;
  };

 private:
  /// Leaves one entry for each key and class, in that order.
  void collapse();
  void collapse_if_grown();

  bool has_classes_;
  std::vector<Entry> entries_;
  size_t collapsed_ = 0;
};

}  // namespace bivy::features
