#pragma once

#include "base/bfloat16.h"
#include "exec/trial.h"

namespace bivy::testing {

inline std::unique_ptr<Backend> in_bfloat16(ThreadPool& pool) {
  return cpu::make_backend(pool, cpu::Precision::BFloat16);
}

inline void round_feeds(Trial& trial) {
  for (auto& [name, feed] : trial.feeds) {
    for (float& x : feed.values<float>()) x = static_cast<float>(BFloat16(x));
  }
}

}  // namespace bivy::testing
