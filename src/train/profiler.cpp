#include "train/profiler.h"

#include <fmt/format.h>

#include <utility>

namespace bivy::train {
namespace {

std::string events_path(const RunPaths& paths, int rank) {
  return data::join_path(paths.cache(), fmt::format("events-{}.jsonl", rank));
}

}  // namespace

Profiler::Profiler(RunPaths paths, ThreadPool& pool, int rank)
    : paths_(std::move(paths)), pool_(pool), rank_(rank), profile_(std::in_place, pool, rank) {}

void Profiler::end_step(bool is_last) {
  profile_->end_step();
  if (!std::exchange(warm_, true) && !is_last) profile_.emplace(pool_, rank_);
  // Saved now, because when a job is stopped only the first worker comes to the end.
  if (profile_->steps() == exec::Profile::kTracedSteps) save_events();
}

void Profiler::save_events() {
  if (!std::exchange(saved_, true)) data::write_file(events_path(paths_, rank_), profile_->events());
}

void join_traces(const RunPaths& paths, int workers) {
  std::vector<std::string> events;
  for (int rank = 0; rank < workers; ++rank) {
    if (data::exists(events_path(paths, rank))) events.push_back(data::read_file(events_path(paths, rank)));
  }
  data::write_file(paths.trace(), exec::trace_file(events));
}

}  // namespace bivy::train
