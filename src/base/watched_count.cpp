#include "base/watched_count.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

#include "base/spinner.h"

namespace bivy {

void WatchedCount::wake_all() {
  if (sleepers_ > 0) syscall(SYS_futex, &value_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

int WatchedCount::wait_for_change(int old, Spinner& spinner, Patience& patience) {
  constexpr std::chrono::microseconds kLongestSpin(200);
  const auto start = Spinner::Clock::now();
  Spin spin(spinner, patience, kLongestSpin);
  while (true) {
    for (int look = 0; look < 1024; ++look) {
      if (const int now = get(); now != old) return now;
    }
    if (spin.turn(Spinner::Clock::now() - start)) continue;
    ++sleepers_;
    syscall(SYS_futex, &value_, FUTEX_WAIT_PRIVATE, old, nullptr);
    --sleepers_;
  }
}

}  // namespace bivy
