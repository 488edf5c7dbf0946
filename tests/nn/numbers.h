#pragma once

#include <gtest/gtest.h>

#include <vector>

#include "support/reference.h"

// These tests run on the reference interpreter, and tests/exec holds the CPU to that.
namespace bivy::testing {

using Numbers = std::vector<double>;

inline Value constant(const Graph& graph, const Extents& shape, const std::vector<float>& values) {
  return graph.constant(Tensor::of(shape, values));
}

inline reference::Array value_of(const Value& value) {
  return reference::Interpreter(value.graph(), 0).run({value})[0];
}

/// A graph's constants are float32, hence the tolerance.
inline ::testing::AssertionResult holds(const reference::Array& array, const Numbers& expected,
                                        double tolerance = 1e-6) {
  const Numbers actual(array.values.begin(), array.values.end());
  const auto near = [&](double a, double b) { return std::abs(a - b) <= tolerance * (1 + std::abs(b)); };
  if (std::ranges::equal(actual, expected, near)) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << ::testing::PrintToString(actual) << " is not "
                                       << ::testing::PrintToString(expected);
}

}  // namespace bivy::testing
