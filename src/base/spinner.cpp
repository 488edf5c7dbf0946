#include "base/spinner.h"

#include <algorithm>
#include <thread>
#include <utility>

namespace bivy {
namespace {

using namespace std::chrono_literals;

/// Longer than our own helpers, such as the loader, usually keep a core.
constexpr Spinner::Clock::duration kLostSlice = 1ms;
constexpr Spinner::Clock::duration kShortestPeriod = 10ms;
constexpr Spinner::Clock::duration kLongestPeriod = 1s;
constexpr int kPeriodGrowth = 4;
/// A busy machine takes the core again within this time.
constexpr Spinner::Clock::duration kSoon = 30ms;
constexpr Spinner::Clock::duration kAWhile = 100ms;

}  // namespace

bool Spinner::stays_contended(Clock::time_point now) const { return is_contended(now + kAWhile); }

void Spinner::note_yield(Clock::time_point begin, Clock::time_point end) {
  if (end - begin < kLostSlice || is_contended(end)) return;
  const bool is_again = begin < contended_until_.load(std::memory_order_relaxed) + kSoon;
  const Clock::duration period =
      is_again ? std::min(kPeriodGrowth * period_.load(std::memory_order_relaxed), kLongestPeriod) : kShortestPeriod;
  period_.store(period, std::memory_order_relaxed);
  contended_until_.store(end + period, std::memory_order_relaxed);
}

bool Spin::turn(std::chrono::nanoseconds waited) {
  const auto now = Spinner::Clock::now();
  if (spinner_->is_contended(now)) {
    if (!longest_if_contended_) longest_if_contended_ = patience_->next();
    if (waited < *longest_if_contended_) return true;
    patience_->note_failure(std::exchange(*longest_if_contended_, {}));
    return false;
  }
  if (waited > longest_) return false;
  std::this_thread::yield();
  spinner_->note_yield(now, Spinner::Clock::now());
  return true;
}

}  // namespace bivy
