#include "compile/bands.h"

#include <algorithm>
#include <map>
#include <set>

#include "compile/cut.h"
#include "compile/memory.h"
#include "compile/rematerialize.h"

namespace bivy {
namespace {

constexpr int64_t kMostParts = 256;
constexpr size_t kMostSteps = 1024;
// How many steps in a row may have nothing to do with a band before it stops looking.
constexpr size_t kLongestGap = 24;
// What all the parts read must stay in the last cache.
constexpr size_t kMostSharedBytes = size_t{4} << 20;

// How much of the cost of passing a value through memory is saved, at this size.
double nearness(size_t bytes) {
  constexpr size_t kInL2 = size_t{256} << 10;
  if (bytes <= 4 * kInL2) return bytes <= kInL2 ? 1 : 0.8;
  return bytes <= 16 * kInL2 ? 0.5 : 0;
}

// A band as it grows from one step. Steps that need nothing of it are passed over, and will run before it.
class Candidate {
 public:
  Candidate(const Plan& plan, size_t first, int64_t parts) : parts_(parts) {
    for (size_t at = first; at < plan.steps.size() && !plan.steps[at].applies && cuts_.size() < kMostSteps; ++at) {
      const Step& step = plan.steps[at];
      const auto made_here = [&](const View& view) { return shifts_.contains(view.buffer); };
      if (at > first && std::ranges::none_of(step.inputs, made_here)) {
        if (at > members_.back() + kLongestGap) break;
        continue;
      }
      if (region_of(step) != region_of(plan.steps[first])) break;  // it may run again, and only as a whole
      std::optional<Cut> next = cut(step, parts);
      if (!next || !admit(plan, *next)) break;
      members_.push_back(at);
      cuts_.push_back(std::move(*next));
    }
  }

  int64_t parts() const { return parts_; }
  /// In bytes of traffic.
  double gain() const { return members_.size() > 1 ? gain_ : 0; }
  const std::vector<size_t>& members() const { return members_; }
  const std::vector<Cut>& cuts() const { return cuts_; }

 private:
  static int64_t end_of(const View& view) {
    int64_t last = view.offset;
    for (size_t axis = 0; axis < view.shape.size(); ++axis) last += (view.shape[axis] - 1) * view.strides[axis];
    return last + 1;
  }

  bool admit(const Plan& plan, const Cut& next) {
    constexpr double kCallBytes = 2048;
    double gain = -kCallBytes * parts_;
    for (size_t i = 0; i < next.step.inputs.size(); ++i) {
      const View& input = next.step.inputs[i];
      const auto made = shifts_.find(input.buffer);
      if (made == shifts_.end()) continue;
      // A part may read only what the same part has written.
      if (next.input_shifts[i] != made->second || end_of(input) > made->second) return false;
      const size_t bytes = plan.buffers[input.buffer].bytes;
      gain += bytes * (nearness(bytes / parts_) - (0.5 * nearness(bytes)));
    }
    const bool multiplies =
        next.step.is(Op::Matmul) || next.step.is(Op::Convolution) || next.step.is(Op::ConvolutionInput);
    if (multiplies && next.input_shifts[1] == 0) {
      const View& weight = next.step.inputs[1];
      const bool is_new = std::ranges::count(shared_, weight) == 0;
      if (is_new && !shared_.empty() && shared_bytes_ + weight.bytes() > kMostSharedBytes) return false;
      if (is_new) shared_bytes_ += shared_.emplace_back(weight).bytes();
      gain += weight.bytes() * ((is_new ? 0 : 2) - (0.1 * parts_));  // it is packed once, but read by every part
    }
    for (size_t i = 0; i < next.step.outputs.size(); ++i) shifts_[next.step.outputs[i].buffer] = next.output_shifts[i];
    gain_ += gain;
    return true;
  }

  int64_t parts_;
  std::vector<size_t> members_;
  std::vector<Cut> cuts_;
  std::map<int, int64_t> shifts_;  // of the buffers that it makes
  std::vector<View> shared_;
  size_t shared_bytes_ = 0;
  double gain_ = 0;
};

// Makes a draft's step, and then those that finish its partial results.
class Builder {
 public:
  Builder(Plan& plan, const Candidate& draft, const std::vector<int>& readers) : plan_(plan), parts_(draft.parts()) {
    std::map<int, int> read_within;
    std::set<int> made;
    for (const Cut& each : draft.cuts()) {
      for (size_t i = 0; i < each.step.inputs.size(); ++i) {
        const View& input = each.step.inputs[i];
        ++read_within[input.buffer];
        if (!made.contains(input.buffer)) connect(input, input.buffer, each.input_shifts[i], step_.inputs);
      }
      for (const View& output : each.step.outputs) made.insert(output.buffer);
    }
    for (const Cut& each : draft.cuts()) {
      for (size_t i = 0; i < each.step.outputs.size(); ++i) {
        const int buffer = each.step.outputs[i].buffer;
        if (readers[buffer] > read_within[buffer]) let_out(each, i);
      }
    }
    for (const Cut& each : draft.cuts()) {
      Step& inner = part_.steps.emplace_back(each.step);
      for (size_t i = 0; i < inner.inputs.size(); ++i) rename(inner.inputs[i], each.input_shifts[i]);
      for (size_t i = 0; i < inner.outputs.size(); ++i) rename(inner.outputs[i], each.output_shifts[i]);
    }
  }

  std::vector<Step> steps() {
    step_.work = Band{parts_, std::make_shared<Plan>(plan_memory({std::move(part_)}, true)), shifts_};
    finishing_.insert(finishing_.begin(), std::move(step_));
    return std::move(finishing_);
  }

 private:
  View whole(int buffer, const View& part) const {
    const auto length = static_cast<int64_t>(plan_.buffers[buffer].bytes / part.element_bytes());
    return {.buffer = buffer, .dtype = part.dtype, .shape = {length}, .strides = {1}, .narrow = part.narrow};
  }

  // Gives the part a buffer that stands for a window on `outer`, and under which it knows `view`.
  void connect(const View& view, int outer, int64_t shift, std::vector<View>& side) {
    if (!numbers_.try_emplace({view.buffer, shift}, part_.buffers.size()).second) return;
    part_.buffers.push_back({.kind = Buffer::Kind::Feed});
    shifts_.push_back(static_cast<int64_t>(shift == Cut::kPartial ? view.bytes() : shift * view.element_bytes()));
    side.push_back(whole(outer, view));
  }

  void let_out(const Cut& maker, size_t i) {
    const View& output = maker.step.outputs[i];
    const int64_t shift = maker.output_shifts[i];
    if (shift == Cut::kPartial) plan_.buffers.push_back({.bytes = parts_ * output.bytes()});
    connect(output, shift == Cut::kPartial ? static_cast<int>(plan_.buffers.size()) - 1 : output.buffer, shift,
            step_.outputs);
    if (shift != Cut::kPartial) return;
    const Loop fold{.results = {{0, std::get<Loop>(maker.step.work).results[i].reduction, parts_, output.size()}}};
    finishing_.push_back({fold, {step_.outputs.back()}, {output}, false, maker.step.scope});
  }

  // What is not yet known is first met as an output that stays within the part.
  void rename(View& view, int64_t shift) {
    const auto [entry, is_new] = numbers_.try_emplace({view.buffer, shift}, part_.buffers.size());
    if (is_new) part_.buffers.push_back({.bytes = view.bytes()});
    view.buffer = entry->second;
  }

  Plan& plan_;
  int64_t parts_;
  Step step_;
  std::vector<Step> finishing_;
  Plan part_;
  std::vector<int64_t> shifts_;
  std::map<std::pair<int, int64_t>, int> numbers_;  // by the outer buffer and the shift
};

// The parts must go round the threads evenly, or be so many that it does not matter.
std::optional<Candidate> best_draft(const Plan& plan, size_t first, int threads, int64_t least_bytes) {
  const Step& step = plan.steps[first];
  std::optional<Candidate> best;
  if (step.applies || 16 * std::max(step.inputs[0].bytes(), step.outputs[0].bytes()) < static_cast<size_t>(least_bytes))
    return best;
  const int64_t size = (std::holds_alternative<Loop>(step.work) ? step.inputs : step.outputs)[0].size();
  for (int64_t parts = std::max(threads, 2); parts <= std::min(size, kMostParts); ++parts) {
    if (size % parts != 0 || (parts % threads != 0 && parts < 6 * threads)) continue;
    Candidate draft(plan, first, parts);
    const bool will_do = draft.gain() > least_bytes || (least_bytes == 0 && draft.members().size() > 1);
    if (will_do && (!best || draft.gain() > best->gain())) best = std::move(draft);
  }
  return best;
}

}  // namespace

void form_bands(Lowered& lowered, int threads, int64_t least_bytes) {
  Plan& plan = lowered.plan;
  std::vector<int> readers = lowered.readers();
  for (size_t first = 0; first < plan.steps.size();) {
    const std::optional<Candidate> draft = best_draft(plan, first, threads, least_bytes);
    if (!draft) {
      ++first;
      continue;
    }
    std::vector<Step> order;
    const size_t end = draft->members().back() + 1;
    for (size_t at = first; at < end; ++at) {
      if (!std::ranges::binary_search(draft->members(), at)) order.push_back(std::move(plan.steps[at]));
    }
    std::ranges::move(Builder(plan, *draft, readers).steps(), std::back_inserter(order));
    readers.resize(plan.buffers.size(), 1);
    const auto place = plan.steps.erase(plan.steps.begin() + first, plan.steps.begin() + end);
    plan.steps.insert(place, std::move_iterator(order.begin()), std::move_iterator(order.end()));
  }
}

}  // namespace bivy
