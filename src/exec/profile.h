#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/thread_pool.h"
#include "compile/cost.h"

namespace bivy::exec {

/// Where one worker's time goes, by op and by thread. For the thread that runs the steps.
class Profile {
 public:
  enum class Kind : uint8_t { Compute, Network, Input, Other };
  using Clock = ThreadPool::Clock;

  /// The trace holds the first steps. The table counts them all.
  static constexpr int64_t kTracedSteps = 20;

  /// It watches `pool` for as long as it lives.
  Profile(ThreadPool& pool, int worker);
  ~Profile();
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;

  /// Each records what has kept this thread, and the pool's others, busy from `begin` until now.
  void record(const Step& step, Clock::time_point begin);
  void record(Kind kind, const std::string& what, Clock::time_point begin);
  /// A collective that ran on a thread of its own. It costs the step only the time spent waiting for it.
  void record_background(const Step& step, Clock::time_point begin, Clock::time_point end);
  void end_step() { ++steps_; }
  /// Call when a plan is made, because its steps may lie where those of a dropped one did.
  void forget_plans() { rows_of_steps_.clear(); }

  int64_t steps() const { return steps_; }
  std::string table() const;
  /// This worker's events in Chrome's trace format, one on each line.
  std::string events() const;

 private:
  struct Row {
    std::string layer;
    std::string what;
    Kind kind;
    double seconds = 0;
    /// Over all threads.
    double busy_seconds = 0;
    Cost cost;
  };
  struct Event {
    const Row* row;
    int lane;
    Clock::time_point begin, end;
  };
  struct Known {
    Row* row;
    Cost cost;
  };

  Row& row_for(Kind kind, const std::string& layer, const std::string& what);
  const Known& known(const Step& step);
  void close(Row& row, Clock::time_point begin);
  void trace(const Event& event);

  ThreadPool& pool_;
  int worker_;
  ThreadPool::Timeline timeline_;
  std::map<std::pair<std::string, std::string>, Row> rows_;
  std::unordered_map<const Step*, Known> rows_of_steps_;
  std::vector<Event> events_;
  int64_t steps_ = 0;
};

/// Calls `work()`, and records it if there is a profile.
template <typename Work>
void profiled(Profile* profile, Profile::Kind kind, const char* what, const Work& work) {
  const auto begin = profile == nullptr ? Profile::Clock::time_point() : Profile::Clock::now();
  work();
  if (profile != nullptr) profile->record(kind, what, begin);
}

/// The trace file that holds several workers' events.
std::string trace_file(const std::vector<std::string>& events);

}  // namespace bivy::exec
