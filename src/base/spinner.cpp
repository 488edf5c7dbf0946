#include "base/spinner.h"

#include <algorithm>
#include <thread>
#include <utility>

namespace bivy {
namespace {

using namespace std::chrono_literals;

/// Longer than our own helpers, such as the loader, usually keep a core.
constexpr Spinner::Clock::duration kLostSlice = 1ms;
/// Longer than it takes to wake a sleeper on a busy core. With less, two peers keep putting each other to sleep.
constexpr Spinner::Clock::duration kPatientSpin = 200us;
/// For when that is mostly in vain: the peer is far off, or is the very one that wants the core.
constexpr Spinner::Clock::duration kBriefSpin = 2us;
/// At this lead, one wait in 65 is patient.
constexpr int kLargestLead = 6;
constexpr Spinner::Clock::duration kShortestPeriod = 10ms;
constexpr Spinner::Clock::duration kLongestPeriod = 1s;
constexpr int kPeriodGrowth = 4;
/// A busy machine takes the core again within this time.
constexpr Spinner::Clock::duration kSoon = 30ms;

}  // namespace

bool Spinner::Spin::turn(Clock::duration waited) {
  const Clock::time_point now = Clock::now();
  if (spinner_->is_contended(now)) {
    if (!patience_) patience_ = spinner_->next_patience();
    if (waited < *patience_) return true;
    spinner_->note_vain_spin(std::exchange(*patience_, {}));
    return false;
  }
  if (waited > longest_) return false;
  std::this_thread::yield();
  spinner_->note_yield(now, Clock::now());
  return true;
}

bool Spinner::is_long_contended(Clock::time_point now) const { return is_contended(now + (kLongestPeriod / 10)); }

void Spinner::note_yield(Clock::time_point begin, Clock::time_point end) {
  if (end - begin < kLostSlice || is_contended(end)) return;
  const bool is_again = begin < contended_until_.load(std::memory_order_relaxed) + kSoon;
  const Clock::duration period =
      is_again ? std::min(kPeriodGrowth * period_.load(std::memory_order_relaxed), kLongestPeriod) : kShortestPeriod;
  period_.store(period, std::memory_order_relaxed);
  contended_until_.store(end + period, std::memory_order_relaxed);
}

// A spin counts as a success until it is found to be in vain. Threads may lose each other's updates, to no harm.
Spinner::Clock::duration Spinner::next_patience() {
  if (is_overlapped_) return kBriefSpin;
  if (const int left = brief_waits_left_; left > 0) {
    brief_waits_left_ = left - 1;
    return kBriefSpin;
  }
  vain_lead_ = std::max(vain_lead_ - 1, -kLargestLead);
  return kPatientSpin;
}

void Spinner::note_vain_spin(Clock::duration patience) {
  if (patience < kPatientSpin) return;
  const int lead = std::min(vain_lead_ + 2, kLargestLead);
  vain_lead_ = lead;
  if (lead > 0) brief_waits_left_ = 1 << lead;
}

}  // namespace bivy
