#include "train/worker/pulse.h"

#include <utility>

namespace bivy::train {

std::optional<Activity> PulseMeter::read() {
  const uint64_t advances = check_ins_ + waits_->moves;
  const uint64_t sleeps = waits_->sleeps;
  const bool has_advanced = std::exchange(last_advances_, advances) != advances;
  const bool has_slept = std::exchange(last_sleeps_, sleeps) != sleeps;

  Activity activity = Activity::Busy;
  if (has_advanced || compiles_) {
    activity = Activity::Advancing;
  } else if (idle_threads_ > 0 || (has_slept && !serves_)) {
    activity = Activity::Waiting;
  }
  const bool is_news = std::exchange(last_, activity) != activity || activity != Activity::Advancing;
  return is_news ? std::optional(activity) : std::nullopt;
}

}  // namespace bivy::train
