#include "params/dispatcher.h"

#include <algorithm>

#include "base/error.h"

namespace bivy::params {

void Dispatcher::regroup(int workers) {
  workers_.assign(workers, {});
  parts_ = pacing_.mode == Pacing::Mode::Async ? 1 : std::max<int64_t>(workers - pacing_.backups, 1);
  std::erase_if(open_, [](const auto& step) { return !std::ranges::all_of(step.second, &Part::is_in); });
  gate_.reset();
}

std::optional<int64_t> Dispatcher::next_step() const {
  int64_t step = done_ + 1;
  while (pacing_.mode == Pacing::Mode::Async && open_.contains(step)) ++step;
  const bool too_stale = pacing_.staleness && step - 1 - done_ > *pacing_.staleness;
  return gate_ >= step && !too_stale ? std::optional(step) : std::nullopt;
}

std::optional<int64_t> Dispatcher::part_for(int worker, int64_t step, Clock::time_point now) {
  const std::vector<Part>& parts = open_.try_emplace(step, parts_).first->second;
  const int64_t own = worker % parts_;
  if (parts[own].copies == 0) return own;
  if (pacing_.backups == 0) return std::nullopt;
  const auto neediest = std::ranges::min_element(parts, {}, [](const Part& p) { return std::pair(p.is_in, p.copies); });
  // One that has done its part repeats another's only when that is overdue, or it would be busy as the next step began.
  const bool has_worked = workers_[worker].last_step == step;
  if (has_worked && neediest->copies > 0 && now - neediest->first_issued < 2 * workers_[worker].took)
    return std::nullopt;
  return neediest - parts.begin();
}

std::optional<Ticket> Dispatcher::issue(int worker, Clock::time_point now) {
  const std::optional<int64_t> step = next_step();
  const std::optional<int64_t> number = step ? part_for(worker, *step, now) : std::nullopt;
  if (!number) return std::nullopt;
  Part& part = open_.at(*step).at(*number);
  if (part.copies++ == 0) part.first_issued = now;
  begun_ = std::max(begun_, *step);
  workers_[worker].last_step = *step;
  workers_[worker].issued = now;
  return Ticket{*step, *number, parts_};
}

void Dispatcher::hand_in(int worker, const Ticket& ticket, double weight, double loss, Clock::time_point now) {
  workers_[worker].took = now - workers_[worker].issued;
  if (ticket.step <= done_ || open_.at(ticket.step).at(ticket.part).is_in) {
    ++dropped_;
    return;
  }
  open_[ticket.step][ticket.part] = {.copies = 1, .is_in = true, .weight = weight, .loss = loss};
  for (; open_.contains(done_ + 1) && std::ranges::all_of(open_[done_ + 1], &Part::is_in); open_.erase(++done_)) {
    double weights = 0;
    double losses = 0;
    for (const Part& part : open_[done_ + 1]) {
      weights += part.weight;
      losses += part.weight == 0 ? 0 : part.weight * part.loss;
    }
    losses_.push_back(static_cast<float>(weights == 0 ? 0 : losses / weights));
  }
}

std::vector<float> Dispatcher::losses_after(int worker, int64_t known) {
  BIVY_CHECK(known <= done_ && done_ - known <= std::ssize(losses_));
  workers_[worker].known = known;
  const int64_t known_to_all = std::ranges::min(workers_, {}, &Worker::known).known;
  while (std::ssize(losses_) > done_ - known_to_all) losses_.pop_front();
  return {losses_.end() - (done_ - known), losses_.end()};
}

}  // namespace bivy::params
