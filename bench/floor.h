#pragma once

#include <functional>
#include <vector>

#include "base/thread_pool.h"

namespace bivy::bench {

/// The oneDNN floor of a step: its matrix products alone, each warm and in the layouts that are fastest here.
class Floor {
 public:
  explicit Floor(ThreadPool& pool) : pool_(pool) {}

  /// Adds [rows, depth] times [depth, columns], after timing each choice of layouts.
  void add_product(int64_t rows, int64_t depth, int64_t columns);
  /// Times each product apart, and gives the sum.
  double milliseconds(int repeats) const;

 private:
  ThreadPool& pool_;
  std::vector<std::function<void()>> products_;
};

}  // namespace bivy::bench
