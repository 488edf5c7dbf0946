#include "base/patience.h"

#include <algorithm>

namespace bivy {
namespace {

using namespace std::chrono_literals;

/// Longer than it takes to wake a sleeper on a busy core. With less, two peers keep putting each other to sleep.
constexpr std::chrono::nanoseconds kLongSpin = 200us;
/// For when most of those fail: the peer is far off, or is the very one that wants the core.
constexpr std::chrono::nanoseconds kBriefSpin = 2us;
/// Each net failure doubles the number of brief spins before the next long one.
constexpr int kMostNetFailures = 6;

}  // namespace

std::chrono::nanoseconds Patience::next() {
  if (is_overlapped_) return kBriefSpin;
  if (const int left = brief_spins_left_; left > 0) {
    brief_spins_left_ = left - 1;
    return kBriefSpin;
  }
  // It counts as a success unless a failure is noted.
  net_failures_ = std::max(net_failures_ - 1, -kMostNetFailures);
  return kLongSpin;
}

void Patience::note_failure(std::chrono::nanoseconds given) {
  if (given < kLongSpin) return;
  const int net_failures = std::min(net_failures_ + 2, kMostNetFailures);
  net_failures_ = net_failures;
  if (net_failures > 0) brief_spins_left_ = 1 << net_failures;
}

}  // namespace bivy
