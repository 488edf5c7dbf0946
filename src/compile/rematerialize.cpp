#include "compile/rematerialize.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "compile/memory.h"

namespace bivy {
namespace {

constexpr int kNoSegment = -1;

/// For each step before the peak, the segment with which it may run again.
using Segments = std::vector<int>;

bool is_repeatable(const Step& step) {
  const auto is_live = [](const View& view) { return view.live.has_value(); };
  return !step.applies && !step.is_collective() && !step.is(Op::Call) && !step.is(Op::Unique) &&
         std::ranges::none_of(step.inputs, is_live) && std::ranges::none_of(step.outputs, is_live);
}

/// The peak is the step at which most bytes are in use. In training, it is where the backward pass begins.
class Rematerializer {
 public:
  explicit Rematerializer(const Lowered& lowered)
      : lowered_(lowered), steps_(lowered.plan.steps), lives_(lowered.plan.buffers.size()) {
    for (size_t at = 0; at < steps_.size(); ++at) {
      for (const View& output : steps_[at].outputs) lives_[output.buffer] = {.maker = at, .last_use = at};
      for (const View& input : steps_[at].inputs) {
        lives_[input.buffer].last_use = at;
        // By then the variables that it was made from may have changed.
        if (steps_[at].applies) lives_[input.buffer].must_stay = true;
      }
    }
    const auto keep_to_the_end = [&](const View& view) {
      lives_[view.buffer].last_use = steps_.size();
      lives_[view.buffer].must_stay = true;
    };
    std::ranges::for_each(lowered.plan.fetches, keep_to_the_end);
    std::ranges::for_each(lowered.updates, keep_to_the_end, &PendingUpdate::value);
    std::vector<int64_t> in_use = bytes_held([](const Life& life) { return life.last_use + 1; });
    in_use.resize(std::ranges::find_if(steps_, &Step::applies) - steps_.begin());
    peak_ = std::ranges::max_element(in_use) - in_use.begin();
  }

  Segments marked() const {
    std::map<std::string_view, int> numbers = {{"", kNoSegment}};
    Segments segments;
    for (size_t at = 0; at < peak_; ++at) {
      segments.push_back(numbers.try_emplace(region_of(steps_[at]), numbers.size()).first->second);
    }
    return segments;
  }

  /// About `count` stretches that leave equally much behind for later, each ending where little flows on to the next.
  Segments stretches(int count) const {
    std::vector<int64_t> stored(peak_ + 1);
    std::map<const Life*, size_t> last_early_use;
    for (size_t at = 0; at < peak_; ++at) {
      stored[at + 1] = stored[at];
      for (const View& input : steps_[at].inputs) last_early_use[&lives_[input.buffer]] = at;
      for (const View& output : steps_[at].outputs) {
        if (lives_[output.buffer].last_use > peak_) stored[at + 1] += size_of_buffer(output.buffer);
      }
    }
    const std::vector<int64_t> flowing_on = bytes_held([&](const Life& life) { return last_early_use[&life]; });
    const int64_t share = stored.back() / count;
    Segments segments;
    for (int segment = 0; segments.size() < peak_; ++segment) {
      const auto step_that_reaches = [&](int64_t bytes) -> size_t {
        const auto first = stored.begin() + std::ssize(segments) + 1;
        return std::lower_bound(first, stored.end() - 1, stored[segments.size()] + bytes) - stored.begin() - 1;
      };
      const auto last = std::min_element(flowing_on.begin() + step_that_reaches(share / 2),
                                         flowing_on.begin() + step_that_reaches(share * 3 / 2) + 1);
      segments.resize(last - flowing_on.begin() + 1, segment);
    }
    return segments;
  }

  Plan plan_with(const Segments& segments) const {
    const std::vector<bool> is_dropped = dropped_by(segments);
    Lowered result = lowered_;
    Plan& plan = result.plan;
    plan.steps.resize(peak_);
    std::map<int, int> remade;  // from a dropped buffer to the one that has its value again
    const auto add = [&](Step step, bool is_repeat) {
      for (View& input : step.inputs) input.buffer = is_dropped[input.buffer] ? remade.at(input.buffer) : input.buffer;
      for (size_t i = 0; is_repeat && i < step.outputs.size(); ++i) {
        int& buffer = step.outputs[i].buffer;
        plan.buffers.push_back(lowered_.plan.buffers[buffer]);
        buffer = remade[buffer] = static_cast<int>(plan.buffers.size()) - 1;
      }
      plan.steps.push_back(std::move(step));
    };
    for (size_t at = peak_; at < steps_.size(); ++at) {
      std::set<size_t> repeats;
      for (std::vector<size_t> waiting = {at}; !waiting.empty();) {
        const Step& step = steps_[waiting.back()];
        waiting.pop_back();
        for (const View& input : step.inputs) {
          if (!is_dropped[input.buffer] || remade.contains(input.buffer)) continue;
          if (const size_t maker = lives_[input.buffer].maker; repeats.insert(maker).second) waiting.push_back(maker);
        }
      }
      for (const size_t repeat : repeats) add(steps_[repeat], /*is_repeat=*/true);
      add(steps_[at], /*is_repeat=*/false);
    }
    return plan_memory(std::move(result), /*reuse=*/true);
  }

 private:
  struct Life {
    /// No step makes a feed, a variable or a constant.
    size_t maker = SIZE_MAX;
    size_t last_use = 0;
    bool must_stay = false;
  };

  int64_t size_of_buffer(size_t buffer) const { return static_cast<int64_t>(lowered_.plan.buffers[buffer].bytes); }

  /// At each step, if every temporary is held from its maker up to the step before `end_of` its life.
  template <typename EndOf>
  std::vector<int64_t> bytes_held(const EndOf& end_of) const {
    std::vector<int64_t> bytes(steps_.size() + 2);
    for (size_t buffer = 0; buffer < lives_.size(); ++buffer) {
      const size_t end = end_of(lives_[buffer]);
      if (lives_[buffer].maker >= end) continue;
      bytes[lives_[buffer].maker] += size_of_buffer(buffer);
      bytes[end] -= size_of_buffer(buffer);
    }
    std::inclusive_scan(bytes.begin(), bytes.end(), bytes.begin());
    return bytes;
  }

  // What one segment hands to another stays, so that repeating a segment never means repeating those before it.
  std::vector<bool> dropped_by(const Segments& segments) const {
    std::vector<bool> is_dropped(lives_.size());
    for (size_t at = 0; at < peak_; ++at) {
      for (const View& input : steps_[at].inputs) {
        if (is_dropped[input.buffer] && segments[lives_[input.buffer].maker] != segments[at])
          is_dropped[input.buffer] = false;
      }
      if (segments[at] == kNoSegment || !is_repeatable(steps_[at])) continue;
      for (const View& output : steps_[at].outputs) is_dropped[output.buffer] = !lives_[output.buffer].must_stay;
    }
    for (const View& input : steps_[peak_].inputs) is_dropped[input.buffer] = false;
    return is_dropped;
  }

  const Lowered& lowered_;
  const std::vector<Step>& steps_;
  std::vector<Life> lives_;
  size_t peak_ = 0;
};

Plan plan_as_marked(Lowered lowered) {
  const auto is_marked = [](const Step& step) { return !region_of(step).empty(); };
  if (std::ranges::none_of(lowered.plan.steps, is_marked)) return plan_memory(std::move(lowered), /*reuse=*/true);
  const Rematerializer rematerializer(lowered);
  return rematerializer.plan_with(rematerializer.marked());
}

}  // namespace

std::string_view region_of(const Step& step) {
  if (const auto* band = std::get_if<Band>(&step.work)) return region_of(band->part->steps.front());
  const std::string_view scope = step.scope;
  return scope.starts_with(kRecomputedRegion) ? scope.substr(0, scope.find('.')) : "";
}

Plan plan_memory_within(Lowered lowered, size_t most_bytes) {
  if (most_bytes == SIZE_MAX) return plan_as_marked(std::move(lowered));
  Plan best = plan_as_marked(lowered);
  if (best.arena_bytes <= most_bytes || lowered.plan.steps.empty()) return best;
  const Rematerializer rematerializer(lowered);
  for (const int count : {16, 40, 6}) {
    const Segments all = rematerializer.stretches(count);
    // The earliest go first: their values would lie unused for longest.
    for (int last = 0; !all.empty() && last <= all.back(); ++last) {
      Segments some = all;
      std::ranges::replace_if(some, [&](int segment) { return segment > last; }, kNoSegment);
      Plan plan = rematerializer.plan_with(some);
      plan.recomputes_to_fit = true;
      if (plan.arena_bytes < best.arena_bytes) best = std::move(plan);
      if (best.arena_bytes <= most_bytes) return best;
    }
  }
  return best;
}

}  // namespace bivy
