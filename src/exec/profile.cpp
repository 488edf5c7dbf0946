#include "exec/profile.h"

#include <algorithm>

namespace bivy::exec {
namespace {

using Stint = ThreadPool::Stint;

constexpr size_t kMostEvents = 200'000;

double seconds_in(Profile::Clock::duration time) { return std::chrono::duration<double>(time).count(); }

void add(Cost& total, const Cost& more) { total = {total.operations + more.operations, total.bytes + more.bytes}; }

}  // namespace

Profile::Profile(ThreadPool& pool, int worker) : pool_(pool), worker_(worker) { pool_.record_to(&timeline_); }

Profile::~Profile() { pool_.record_to(nullptr); }

Profile::Row& Profile::row_for(Kind kind, const std::string& layer, const std::string& what) {
  return rows_.try_emplace({layer, what}, Row{layer, what, kind}).first->second;
}

const Profile::Known& Profile::known(const Step& step) {
  if (const auto found = rows_of_steps_.find(&step); found != rows_of_steps_.end()) return found->second;
  Row& row = row_for(step.is_collective() ? Kind::Network : Kind::Compute, step.scope, describe(step));
  return rows_of_steps_[&step] = {&row, std::holds_alternative<Band>(step.work) ? Cost() : cost_of(step)};
}

void Profile::record(const Step& step, Clock::time_point begin) {
  const Known& entry = known(step);
  add(entry.row->cost, entry.cost);
  close(*entry.row, begin);
}

void Profile::record(Kind kind, const std::string& what, Clock::time_point begin) {
  close(row_for(kind, "", what), begin);
}

void Profile::record_background(const Step& step, Clock::time_point begin, Clock::time_point end) {
  trace({known(step).row, pool_.size(), begin, end});
}

// A band names its steps as they run. They take their shares of its time, and it keeps what is left.
void Profile::close(Row& row, Clock::time_point begin) {
  const Clock::time_point end = Clock::now();
  trace({&row, 0, begin, end});
  const double seconds = seconds_in(end - begin);
  double busy = seconds;
  for (int lane = 0; lane < std::ssize(timeline_); ++lane) {
    for (const Stint& stint : timeline_[lane]) {
      if (stint.kind == Stint::Kind::Waiting) busy -= seconds_in(stint.end - stint.begin);
      if (stint.kind != Stint::Kind::Task || lane == 0) continue;
      busy += seconds_in(stint.end - stint.begin);
      trace({&row, lane, stint.begin, stint.end});
    }
  }
  double left = 1;
  for (int lane = 0; lane < std::ssize(timeline_); ++lane) {
    for (const Stint& stint : timeline_[lane]) {
      if (stint.kind != Stint::Kind::Named) continue;
      const Known& inner = known(*static_cast<const Step*>(stint.name));
      const double share = seconds_in(stint.end - stint.begin) / busy;
      inner.row->seconds += share * seconds;
      inner.row->busy_seconds += share * busy;
      add(inner.row->cost, inner.cost);
      left -= share;
      trace({inner.row, lane, stint.begin, stint.end});
    }
    timeline_[lane].clear();
  }
  row.seconds += left * seconds;
  row.busy_seconds += left * busy;
}

void Profile::trace(const Event& event) {
  if (steps_ < kTracedSteps && events_.size() < kMostEvents) events_.push_back(event);
}

}  // namespace bivy::exec
