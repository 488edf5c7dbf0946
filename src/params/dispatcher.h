#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <vector>

namespace bivy::params {

/// How the workers' gradients become steps.
struct Pacing {
  enum class Mode : uint8_t {
    Lockstep,  ///< the workers keep time among themselves, and each pushes its rows of the whole batch's gradient
    Sync,      ///< each step is cut into parts, and waits for them all
    Async,     ///< each step is one worker's, and waits for no other
  };

  Mode mode = Mode::Lockstep;
  /// Sync: how many workers fewer than there are a step needs.
  int64_t backups = 0;
  /// Async: how many earlier steps may be unfinished when one begins.
  std::optional<int64_t> staleness;
};

/// Some rows to work out a gradient of: part `part` of `parts` of a step's batch. Steps count from 1.
struct Ticket {
  int64_t step = 0;
  int64_t part = 0;
  int64_t parts = 1;
};

/// Hands out tickets, and knows which steps are complete. The first server has it. It outlives any one group.
class Dispatcher {
 public:
  using Clock = std::chrono::steady_clock;

  Dispatcher(const Pacing& pacing, int64_t done) : pacing_(pacing), done_(done), begun_(done) {}

  /// Tickets that are out are void, and will be handed out again.
  void regroup(int workers);

  /// No step after this is begun, unless it has been already.
  void set_gate(int64_t step) { gate_ = std::max(step, begun_); }
  std::optional<Ticket> issue(int worker, Clock::time_point now);
  /// A ticket that another worker has handed in already is dropped.
  void hand_in(int worker, const Ticket& ticket, double weight, double loss, Clock::time_point now);

  /// Every step up to this one is complete.
  int64_t done() const { return done_; }
  /// Whether the variables are those after step `done`, and will stay so.
  bool at_rest() const { return done_ == gate_; }
  int64_t dropped() const { return dropped_; }
  /// Those of the steps after `known`, up to `done`. Steps that every worker knows of are forgotten.
  std::vector<float> losses_after(int worker, int64_t known);

 private:
  struct Part {
    int copies = 0;
    Clock::time_point first_issued;
    bool is_in = false;
    double weight = 0;
    double loss = 0;
  };
  struct Worker {
    int64_t known = 0;
    int64_t last_step = 0;
    Clock::time_point issued;
    /// Of its last ticket.
    Clock::duration took{};
  };

  std::optional<int64_t> next_step() const;
  std::optional<int64_t> part_for(int worker, int64_t step, Clock::time_point now);

  Pacing pacing_;
  int64_t done_;
  int64_t begun_;
  /// Unset until a group's first worker has spoken.
  std::optional<int64_t> gate_;
  int64_t dropped_ = 0;
  int64_t parts_ = 1;
  std::vector<Worker> workers_;
  /// The steps after `done_` that have begun.
  std::map<int64_t, std::vector<Part>> open_;
  /// Of the last steps up to `done_`.
  std::deque<float> losses_;
};

}  // namespace bivy::params
