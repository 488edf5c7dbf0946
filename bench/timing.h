#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

namespace bivy::bench {

inline double quantile(std::vector<double> samples, double fraction) {
  std::ranges::sort(samples);
  return samples.at(static_cast<size_t>(fraction * static_cast<double>(samples.size() - 1)));
}

/// The median milliseconds of `repeats` calls in a row, after two that warm the caches and wake the threads.
template <typename Work>
double warm_milliseconds(int repeats, const Work& work) {
  work();
  work();
  std::vector<double> samples(repeats);
  for (double& sample : samples) {
    const auto start = std::chrono::steady_clock::now();
    work();
    sample = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }
  return quantile(samples, 0.5);
}

}  // namespace bivy::bench
