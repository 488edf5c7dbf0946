#pragma once

#include <vector>

#include "exec/trial.h"
#include "graph/primitives/primitive.h"

namespace bivy::testing {

/// One use of a primitive. Every row is checked for its values, on every instruction set and on several workers, and
/// for its gradients.
struct Row {
  Op op;
  std::vector<DType> dtypes;
  /// Adds the use to the trial, on inputs of `dtype` whose lengths follow the trial's batch.
  Value (*build)(Trial&, DType dtype);
};

const std::vector<Row>& primitive_table();

/// Calls `check` on a trial of each row in each of its types.
template <typename Check>
void for_each_use(int64_t batch, bool extreme, const Check& check) {
  uint64_t number = 0;
  for (const Row& row : primitive_table()) {
    for (const DType dtype : row.dtypes) {
      // Long inputs test how threads split the work, which the integer types share.
      if (batch > 1000 && dtype != row.dtypes[0] && dtype != DType::Int32) continue;
      SCOPED_TRACE(::testing::Message() << primitive(row.op).name << " on " << name_of(dtype) << ", row " << number);
      Trial trial(batch, number);
      trial.extreme = extreme;
      const Value result = row.build(trial, dtype);
      trial.fetches.push_back(result);
      check(trial, row.op);
    }
    ++number;
  }
}

/// Rounding in a sum grows with its terms, whatever the size of the result.
inline double slack_for(const Trial& trial, Op op) {
  const bool sums =
      op == Op::Sum || op == Op::Matmul || op == Op::ScatterAdd || op == Op::AllReduce || op >= Op::Convolution;
  return sums ? 1e-5 + (trial.batch * 5e-7) : 2e-7;
}

}  // namespace bivy::testing
