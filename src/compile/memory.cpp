#include "compile/memory.h"

#include <algorithm>
#include <map>
#include <set>

namespace bivy {
namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kToTheEnd = SIZE_MAX;

// First fit, so that memory is reused while it is still in the cache.
class Arena {
 public:
  size_t take(size_t bytes) {
    const auto gap = std::ranges::find_if(gaps_, [&](const auto& each) { return each.second - each.first >= bytes; });
    const auto [start, end] = *gap;
    gaps_.erase(gap);
    if (start + bytes < end) gaps_.emplace(start + bytes, end);
    return start;
  }

  void give_back(size_t start, size_t bytes) {
    const auto gap = gaps_.emplace(start, start + bytes).first;
    join_next(gap);
    if (gap != gaps_.begin()) join_next(std::prev(gap));
  }

 private:
  void join_next(std::map<size_t, size_t>::iterator gap) {
    const auto next = std::next(gap);
    if (next->first != gap->second) return;
    gap->second = next->second;
    gaps_.erase(next);
  }

  std::map<size_t, size_t> gaps_ = {{0, kToTheEnd}};  // from start to end
};

class MemoryPlanner {
 public:
  explicit MemoryPlanner(Lowered lowered) : plan_(std::move(lowered.plan)), homes_(plan_.buffers.size()) {
    for (int buffer = 0; buffer < std::ssize(homes_); ++buffer) homes_[buffer] = buffer;
    last_use_.resize(homes_.size());
    for (size_t at = 0; at < plan_.steps.size(); ++at) {
      for (const View& view : plan_.steps[at].inputs) last_use_[view.buffer] = at;
      for (const View& view : plan_.steps[at].outputs) last_use_[view.buffer] = at;
    }
    for (const View& fetch : plan_.fetches) {
      last_use_[fetch.buffer] = kToTheEnd;
      fetched_.insert(fetch.buffer);
    }
    for (const PendingUpdate& update : lowered.updates) {
      last_use_[update.value.buffer] = kToTheEnd;
      updates_.emplace(update.value.buffer, update);
    }
  }

  Plan run(bool reuse) {
    for (size_t at = 0; reuse && at < plan_.steps.size(); ++at) {
      for (size_t output = 0; output < plan_.steps[at].outputs.size(); ++output) {
        if (!write_to_variable(at, output)) write_over_input(at, output);
      }
    }
    for (const auto& [buffer, update] : updates_) plan_.steps.push_back(copy_step(update.value, update.variable, true));
    for (Step& step : plan_.steps) {
      for (View& view : step.inputs) view.buffer = homes_[view.buffer];
      for (View& view : step.outputs) view.buffer = homes_[view.buffer];
    }
    for (View& view : plan_.fetches) view.buffer = homes_[view.buffer];
    lay_out(reuse);
    return std::move(plan_);
  }

 private:
  bool covers(const View& view) const { return view.dense() && view.bytes() == plan_.buffers[view.buffer].bytes; }

  // Whether a step's output may take the memory of `victim`: nothing later needs it, and the step itself reads each of
  // its elements only to make the one that replaces it.
  bool may_overwrite(size_t at, size_t output, int victim) const {
    const Step& step = plan_.steps[at];
    if (std::holds_alternative<Band>(step.work)) return false;
    if (last_use_[victim] > at || plan_.buffers[victim].bytes != step.outputs[output].bytes()) return false;
    // An earlier output may have taken it and be read by nothing, as when it is computed again later.
    if (std::ranges::any_of(step.outputs, [&](const View& other) { return homes_[other.buffer] == victim; }))
      return false;
    const auto* loop = std::get_if<Loop>(&step.work);
    const bool changes_input = std::holds_alternative<RowUpdate>(step.work) || step.is(Op::ScatterAdd) ||
                               step.is(Op::ScatterSum) || step.is(Op::ScatterSet) || step.is(Op::AllReduce);
    for (size_t input = 0; input < step.inputs.size(); ++input) {
      const View& view = step.inputs[input];
      if (homes_[view.buffer] != victim) continue;
      const bool in_place = loop != nullptr ? !loop->results[output].reduction : changes_input && input == output;
      if (!in_place || !covers(view) || view.dtype != step.outputs[output].dtype) return false;
    }
    return true;
  }

  void move_in(int buffer, int home) {
    homes_[buffer] = home;
    last_use_[home] = last_use_[buffer];
  }

  bool write_to_variable(size_t at, size_t output) {
    const int buffer = plan_.steps[at].outputs[output].buffer;
    if (!plan_.steps[at].applies || fetched_.contains(buffer)) return false;
    const auto [first, last] = updates_.equal_range(buffer);
    const auto update = std::find_if(first, last, [&](const auto& pending) {
      return covers(pending.second.value) && may_overwrite(at, output, pending.second.variable.buffer);
    });
    if (update == last) return false;
    move_in(buffer, update->second.variable.buffer);
    updates_.erase(update);
    return true;
  }

  void write_over_input(size_t at, size_t output) {
    const Step& step = plan_.steps[at];
    if (plan_.buffers[step.outputs[output].buffer].kind != Buffer::Kind::Temporary) return;
    for (const View& input : step.inputs) {
      const int victim = homes_[input.buffer];
      if (plan_.buffers[victim].kind == Buffer::Kind::Temporary && may_overwrite(at, output, victim)) {
        move_in(step.outputs[output].buffer, victim);
        return;
      }
    }
  }

  void lay_out(bool reuse) {
    Arena arena;
    std::multimap<size_t, int> living;  // by last use
    std::vector<bool> placed(homes_.size());
    const auto padded = [&](int buffer) { return ((plan_.buffers[buffer].bytes / kAlignment) + 1) * kAlignment; };
    for (size_t at = 0; at < plan_.steps.size(); ++at) {
      for (auto dead = living.begin(); reuse && dead != living.end() && dead->first < at; dead = living.erase(dead)) {
        arena.give_back(plan_.buffers[dead->second].offset, padded(dead->second));
      }
      for (const View& output : plan_.steps[at].outputs) {
        Buffer& buffer = plan_.buffers[output.buffer];
        if (buffer.kind != Buffer::Kind::Temporary || placed[output.buffer]) continue;
        placed[output.buffer] = true;
        buffer.offset = arena.take(padded(output.buffer));
        living.emplace(last_use_[output.buffer], output.buffer);
        plan_.arena_bytes = std::max(plan_.arena_bytes, buffer.offset + padded(output.buffer));
      }
    }
  }

  Plan plan_;
  std::multimap<int, PendingUpdate> updates_;  // by their values' buffers
  std::set<int> fetched_;
  std::vector<int> homes_;  // for each buffer, the one whose memory it uses
  std::vector<size_t> last_use_;
};

}  // namespace

Plan plan_memory(Lowered lowered, bool reuse) { return MemoryPlanner(std::move(lowered)).run(reuse); }

}  // namespace bivy
