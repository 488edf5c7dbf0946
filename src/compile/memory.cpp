#include "compile/memory.h"

#include <algorithm>
#include <map>

namespace bivy {
namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kToTheEnd = SIZE_MAX;

class MemoryPlanner {
 public:
  explicit MemoryPlanner(Lowered lowered)
      : plan_(std::move(lowered.plan)), updates_(std::move(lowered.updates)), homes_(plan_.buffers.size()) {
    for (int buffer = 0; buffer < std::ssize(homes_); ++buffer) homes_[buffer] = buffer;
    last_use_.resize(homes_.size());
    for (size_t at = 0; at < plan_.steps.size(); ++at) {
      for (const View& view : plan_.steps[at].inputs) last_use_[view.buffer] = at;
      for (const View& view : plan_.steps[at].outputs) last_use_[view.buffer] = at;
    }
    for (const View& fetch : plan_.fetches) last_use_[fetch.buffer] = kToTheEnd;
    for (const PendingUpdate& update : updates_) last_use_[update.value.buffer] = kToTheEnd;
  }

  Plan run(bool reuse) {
    for (size_t at = 0; reuse && at < plan_.steps.size(); ++at) {
      for (size_t output = 0; output < plan_.steps[at].outputs.size(); ++output) {
        if (!write_to_variable(at, output)) write_over_input(at, output);
      }
    }
    for (const PendingUpdate& update : updates_) plan_.steps.push_back(copy_step(update.value, update.variable, true));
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
    const auto* loop = std::get_if<Loop>(&step.work);
    const Op op = loop == nullptr ? std::get<Node>(step.work).op : Op::StopGradient;
    for (size_t input = 0; input < step.inputs.size(); ++input) {
      const View& view = step.inputs[input];
      if (homes_[view.buffer] != victim) continue;
      const bool in_place = loop != nullptr
                                ? !loop->results[output].reduction
                                : input == 0 && (op == Op::ScatterAdd || op == Op::ScatterSet || op == Op::AllReduce);
      if (!in_place || !covers(view) || view.dtype != step.outputs[output].dtype) return false;
    }
    return last_use_[victim] <= at && plan_.buffers[victim].bytes == step.outputs[output].bytes();
  }

  void move_in(int buffer, int home) {
    homes_[buffer] = home;
    last_use_[home] = last_use_[buffer];
  }

  bool write_to_variable(size_t at, size_t output) {
    const int buffer = plan_.steps[at].outputs[output].buffer;
    const auto update = std::ranges::find_if(updates_, [&](const PendingUpdate& pending) {
      return pending.value.buffer == buffer && covers(pending.value) &&
             may_overwrite(at, output, pending.variable.buffer);
    });
    const bool fetched = std::ranges::count(plan_.fetches, buffer, &View::buffer) > 0;
    if (!plan_.steps[at].applies || update == updates_.end() || fetched) return false;
    move_in(buffer, update->variable.buffer);
    updates_.erase(update);
    return true;
  }

  void write_over_input(size_t at, size_t output) {
    const Step& step = plan_.steps[at];
    for (const View& input : step.inputs) {
      const int victim = homes_[input.buffer];
      if (plan_.buffers[victim].kind == Buffer::Kind::Temporary && may_overwrite(at, output, victim)) {
        move_in(step.outputs[output].buffer, victim);
        return;
      }
    }
  }

  // First fit, in the order of the steps, so that memory is reused while it is still in the cache.
  void lay_out(bool reuse) {
    std::map<size_t, int> living;  // by offset
    std::vector<bool> placed(homes_.size());
    const auto padded = [&](int buffer) { return ((plan_.buffers[buffer].bytes / kAlignment) + 1) * kAlignment; };
    for (size_t at = 0; at < plan_.steps.size(); ++at) {
      if (reuse) std::erase_if(living, [&](const auto& entry) { return last_use_[entry.second] < at; });
      for (const View& output : plan_.steps[at].outputs) {
        Buffer& buffer = plan_.buffers[output.buffer];
        if (buffer.kind != Buffer::Kind::Temporary || placed[output.buffer]) continue;
        placed[output.buffer] = true;
        for (const auto& [offset, other] : living) {
          if (buffer.offset + padded(output.buffer) <= offset) break;
          buffer.offset = offset + padded(other);
        }
        living[buffer.offset] = output.buffer;
        plan_.arena_bytes = std::max(plan_.arena_bytes, buffer.offset + padded(output.buffer));
      }
    }
  }

  Plan plan_;
  std::vector<PendingUpdate> updates_;
  std::vector<int> homes_;  // for each buffer, the one whose memory it uses
  std::vector<size_t> last_use_;
};

}  // namespace

Plan plan_memory(Lowered lowered, bool reuse) { return MemoryPlanner(std::move(lowered)).run(reuse); }

}  // namespace bivy
