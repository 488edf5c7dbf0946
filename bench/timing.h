#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

namespace bivy::bench {

/// The median milliseconds of `repeats` calls in a row, after one that warms the caches and wakes the threads.
template <typename Work>
double warm_milliseconds(int repeats, const Work& work) {
  work();
  std::vector<double> samples(repeats);
  for (double& sample : samples) {
    const auto start = std::chrono::steady_clock::now();
    work();
    sample = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

}  // namespace bivy::bench
