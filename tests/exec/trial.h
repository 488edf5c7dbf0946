#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "compile/compiler.h"
#include "cpu/backend.h"
#include "graph/ops.h"

namespace bivy::testing {

/// How a trial is run on the CPU.
struct Setting {
  int threads = 1;
  int workers = 1;
  Optimizations optimizations = {};
  Numerics numerics = {};
  std::unique_ptr<Backend> (*make_backend)(ThreadPool&) = [](ThreadPool& pool) { return cpu::make_backend(pool); };
};

/// The fetches of every step, and then the variables, each with a name for messages and its symbolic shape.
struct Result {
  std::string name;
  Shape shape;
  Tensor value;
};
using Outcome = std::vector<Result>;

/// A graph with seeded inputs, to run both on the reference and on the CPU.
class Trial {
 public:
  Trial(int64_t rows, uint64_t seed) : batch(rows), seed_(seed) {}

  /// Uniform in [0, bound).
  int64_t pick(int64_t bound);
  /// A new input. Floats lie in [low, high); integers are small, unless the trial is `extreme`.
  Value input(const Shape& shape, DType dtype = DType::Float32, double low = -2, double high = 2);
  Value ids(const Shape& shape, const Dim& bound, DType dtype = DType::Int32);
  int64_t length(const Dim& dim) const { return dim.substitute({{kBatch, batch}}).fixed().value(); }

  Outcome on_reference() const;
  /// One outcome for each worker.
  std::vector<Outcome> on_cpu(const Setting& setting) const;
  /// Whether each worker gets its share of `expected`, to within `slack` plus 1e-5 of each number, and all end with
  /// the same bytes in their variables.
  ::testing::AssertionResult gives(const Outcome& expected, const Setting& setting, double slack) const;

  Graph graph;
  TensorMap feeds;
  std::vector<Value> fetches;
  std::vector<Value> targets;
  int64_t batch;
  int steps = 1;
  /// Inputs also hold NaN, infinities, and the ends of their types' ranges.
  bool extreme = false;

 private:
  Value feed(const Shape& shape, const Tensor& tensor);

  uint64_t seed_;
  uint64_t draws_ = 0;
};

/// The part of `whole` that belongs to one of several workers.
Tensor share(const Tensor& whole, const Shape& shape, int rank, int workers, int64_t batch);

}  // namespace bivy::testing
