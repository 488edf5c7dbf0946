#include "train/coordinator/reviews.h"

#include <algorithm>

namespace bivy::train {

void Reviews::add(int worker, const std::vector<MetricsLine>& lines) {
  for (const MetricsLine& line : lines) {
    if (observer_.review && line.is_validation()) waiting_.emplace_back(worker, line);
  }
}

std::optional<Reviews::Answer> Reviews::next_answer(bool is_stopping) {
  if (waiting_.empty()) return std::nullopt;
  const auto& [worker, line] = waiting_.front();
  Answer answer{worker, line.step()};
  // A step may be taken again after a failure.
  if (!is_stopping && answer.step > answered_step_) {
    const std::optional<bool> ends_training = observer_.review(answer.step, line.text);
    if (!ends_training) return std::nullopt;
    answer.ends_training = *ends_training;
  }
  answered_step_ = std::max(answered_step_, answer.step);
  waiting_.pop_front();
  return answer;
}

}  // namespace bivy::train
