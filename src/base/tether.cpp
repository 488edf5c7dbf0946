#include "base/tether.h"

#include <pthread.h>
#include <sched.h>

namespace bivy {

namespace {

/// Nothing if there are too many cores for a set.
std::optional<cpu_set_t> callers_cores() {
  cpu_set_t cores{};
  if (sched_getaffinity(0, sizeof(cores), &cores) != 0) return std::nullopt;
  return cores;
}

}  // namespace

void Tether::tie() {
  const int core = sched_getcpu();
  if (core < 0 || core == core_ || !callers_cores()) return;
  core_ = core;
  cpu_set_t only{};
  CPU_SET(core, &only);
  pthread_setaffinity_np(thread_->native_handle(), sizeof(only), &only);
}

void Tether::untie() {
  if (!core_) return;
  core_.reset();
  if (const auto cores = callers_cores()) pthread_setaffinity_np(thread_->native_handle(), sizeof(*cores), &*cores);
}

}  // namespace bivy
