#include "base/tether.h"

#include <pthread.h>
#include <sched.h>

namespace bivy {

void Tether::tie() {
  const int core = sched_getcpu();
  if (core < 0 || core == core_) return;
  core_ = core;
  cpu_set_t only{};
  CPU_SET(core, &only);
  pthread_setaffinity_np(thread_->native_handle(), sizeof(only), &only);
}

void Tether::untie() {
  if (!core_) return;
  core_.reset();
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof(allowed), &allowed);
  pthread_setaffinity_np(thread_->native_handle(), sizeof(allowed), &allowed);
}

}  // namespace bivy
