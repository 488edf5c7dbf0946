#include "train/report/story.h"

#include <fmt/format.h>

#include <algorithm>

namespace bivy::train {

void Curve::add(Point point) {
  constexpr size_t kMostPoints = 400;
  if (!points_.empty() && in_last_ < run_) {
    const auto share = 1.0 / static_cast<double>(++in_last_);
    for (const size_t axis : {0, 1}) points_.back().at(axis) += (point.at(axis) - points_.back().at(axis)) * share;
    return;
  }
  if (points_.size() == kMostPoints) {
    for (size_t i = 0; i < kMostPoints / 2; ++i) {
      const Point a = points_[2 * i];
      const Point b = points_[(2 * i) + 1];
      points_[i] = {(a[0] + b[0]) / 2, (a[1] + b[1]) / 2};
    }
    points_.resize(kMostPoints / 2);
    run_ *= 2;
  }
  points_.push_back(point);
  in_last_ = 1;
}

namespace {

/// Empty unless other programs take much of some worker's cores.
std::string busiest_host(const Story& story) {
  std::pair<double, std::string> worst;
  for (const auto& [id, worker] : story.times) {
    const auto& [name, time] = worker;
    if (time.seconds > 0) worst = std::max(worst, {time.without_core / time.seconds, name});
  }
  if (worst.first < 0.25) return "";
  return fmt::format(" The host of {} is busy: it waited for a core {:.0f}% of the time.", worst.second,
                     100 * worst.first);
}

std::string largest_cost(const Story& story) {
  Pace all;
  std::pair<double, std::string> busiest;
  for (const auto& [id, worker] : story.times) {
    const auto& [name, time] = worker;
    all += time;
    if (time.seconds > 0) busiest = std::max(busiest, {1 - (time.network / time.seconds), name});
  }
  if (all.seconds <= 0) return "No step has been timed yet.";
  const double network = all.network / all.seconds;
  const auto of_step = [&](double seconds, std::string_view what) {
    return fmt::format("{:.0f}% of each step is {}", 100 * seconds / all.seconds, what);
  };
  if (all.input > all.seconds / 5 && all.input > all.network) {
    return of_step(all.input,
                   "waiting for input: put the run folder, which holds the encoded rows, on faster storage.");
  }
  if (network > 0.3 && story.times.size() > 1 && 1 - busiest.first < network / 3) {
    return fmt::format("{}, mostly spent waiting for {}: replace it, or see --balance and --strategy ps-async.",
                       of_step(all.network, "network"), busiest.second);
  }
  if (network > 0.3) {
    return of_step(all.network, story.job.servers() > 0 ? "network: raise --batch or --servers."
                                : story.job.text("strategy") == "average"
                                    ? "network: raise strategy.local_steps."
                                    : "network: raise --batch or use --strategy average.");
  }
  const auto is_bad = [](const Remark& remark) { return remark.tone == Remark::Tone::Bad; };
  if (std::ranges::any_of(remarks(story), is_bad))
    return of_step(all.compute(), "compute. Mend the model before its speed.");
  if (!busiest_host(story).empty())
    return of_step(all.compute(), "compute, on too few cores: use no more threads than a host has free cores.");
  constexpr double kShortStep = 2e-3;
  const bool is_short =
      static_cast<double>(story.job.integer("batch").value_or(0)) < kShortStep * story.rows_per_second;
  return of_step(all.compute(),
                 is_short ? "compute, but a step takes under 2 ms: more workers would help only with a larger --batch."
                          : "compute: more workers or threads should make it faster.");
}

}  // namespace

std::string bottleneck(const Story& story) { return largest_cost(story) + busiest_host(story); }

}  // namespace bivy::train
