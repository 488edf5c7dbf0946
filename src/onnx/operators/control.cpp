// Branches, loops and sequences. All are settled before the model runs: a branch is chosen, and a loop unrolled.
#include "nn/arrays.h"
#include "onnx/workspace.h"

namespace bivy::onnx {
namespace {

using namespace ops;
using C = const Call&;

constexpr int64_t kMostSteps = 4096;

bool holds(C c, const Item& condition) {
  require(condition.value && product(condition.value->shape()) == 1, "a condition must be one bool");
  if (c.workspace().folder.is_fed(*condition.value)) throw Unsupported("its condition depends on the data.");
  return c.workspace().folder.numbers(*condition.value).at(0) != 0;
}

void count_step(int64_t step) {
  if (step >= kMostSteps) throw Unsupported("Bivy unrolls at most {} steps.", kMostSteps);
}

// A loop's body gives the next values of what is carried, and then one slice of each of the gathered outputs.
class Unrolled {
 public:
  explicit Unrolled(std::span<const Item> first) : carried_(first.begin(), first.end()) {}

  const std::vector<Item>& carried() const { return carried_; }

  void record(std::span<const Item> results) {
    require(results.size() >= carried_.size(), "its body gives too few outputs");
    std::ranges::copy(results.first(carried_.size()), carried_.begin());
    slices_.resize(results.size() - carried_.size());
    for (size_t i = 0; i < slices_.size(); ++i) {
      const Item& slice = results[carried_.size() + i];
      require(slice.value.has_value(), "it can gather only tensors");
      slices_[i].push_back(slice);
    }
  }

  Results results(const Extents& axes, const Extents& backwards) const {
    Results results(carried_.begin(), carried_.end());
    for (size_t i = 0; i < slices_.size(); ++i) {
      std::vector<Value> parts;
      for (const Item& slice : slices_[i]) parts.push_back(*slice.value);
      if (i < backwards.size() && backwards[i] != 0) std::ranges::reverse(parts);
      results.emplace_back(stack(parts, i < axes.size() ? axes[i] : 0), slices_[i][0].element);
    }
    return results;
  }

 private:
  std::vector<Item> carried_;
  std::vector<std::vector<Item>> slices_;
};

Results loop(C c) {
  require(c.items().size() >= 2, "it needs a count and a condition, which may be empty");
  const int64_t most = c.has(0) ? c.whole_number(0) : INT64_MAX;
  Item condition = c.has(1) ? c.items()[1] : Item(c.graph().scalar(1, DType::Bool), Element::Bool);
  Unrolled unrolled(std::span(c.items()).subspan(2));
  for (int64_t step = 0; step < most && (!c.has(1) || holds(c, condition)); ++step) {
    count_step(step);
    std::vector<Item> inputs = {Item(length_value(c.graph(), step), Element::Int64), condition};
    inputs.insert(inputs.end(), unrolled.carried().begin(), unrolled.carried().end());
    const Results results = c.run(c.subgraph("body"), inputs);
    require(!results.empty(), "its body must give a condition");
    condition = results[0];
    unrolled.record(std::span(results).subspan(1));
  }
  return unrolled.results({}, {});
}

Results scan(C c) {
  if (c.version() < 9) throw Unsupported("its form of opset 8 is not supported.");
  const int64_t scanned = c.integer("num_scan_inputs");
  require(scanned >= 1 && scanned <= std::ssize(c.items()), "num_scan_inputs must count some of its inputs");
  const size_t first = c.items().size() - scanned;
  Extents axes = c.integers("scan_input_axes");
  Extents backwards = c.integers("scan_input_directions");
  axes.resize(scanned);
  backwards.resize(scanned);
  for (int64_t i = 0; i < scanned; ++i) axes[i] = resolve(axes[i], c.in(first + i).rank());
  const int64_t steps = fixed(c.in(first).shape()[axes[0]]);
  count_step(steps - 1);
  Unrolled unrolled(std::span(c.items()).first(first));
  for (int64_t step = 0; step < steps; ++step) {
    std::vector<Item> inputs = unrolled.carried();
    for (int64_t i = 0; i < scanned; ++i) {
      const Value& x = c.in(first + i);
      require(x.shape()[axes[i]] == steps, "what it scans must be equally long");
      inputs.emplace_back(pick(x, axes[i], backwards[i] != 0 ? steps - 1 - step : step), c.items()[first + i].element);
    }
    unrolled.record(c.run(c.subgraph("body"), inputs));
  }
  return unrolled.results(c.integers("scan_output_axes"), c.integers("scan_output_directions"));
}

Results sequence_of(std::vector<Value> tensors, Element element) {
  Item item(std::move(tensors));
  item.element = element;
  return {item};
}

Results insert_in_sequence(C c) {
  std::vector<Value> tensors = c.sequence(0);
  const int64_t size = std::ssize(tensors);
  const int64_t position = c.has(2) ? c.whole_number(2) : size;
  count_step(size);
  tensors.insert(tensors.begin() + (position == size ? size : resolve(position, size)), c.in(1));
  return sequence_of(tensors, c.items()[1].element);
}

Results split_to_sequence(C c) {
  const int64_t axis = c.axis();
  Shape lengths;
  if (c.has(1) && c.in(1).rank() > 0) {
    lengths = c.lengths(1);
  } else {
    const int64_t each = c.has(1) ? c.whole_number(1) : 1;
    require(each > 0, "the parts must not be empty");
    for (int64_t left = fixed(c.in().shape()[axis]); left > 0; left -= each) {
      count_step(std::ssize(lengths));
      lengths.emplace_back(std::min(left, each));
    }
  }
  std::vector<Value> parts = cut(c.in(), axis, lengths);
  for (Value& part : parts) {
    if (!c.has(1) && !c.flag("keepdims")) part = pick(part, axis, 0);
  }
  return sequence_of(parts, c.items()[0].element);
}

constexpr Operator kControlOperators[] = {
    {"ConcatFromSequence",
     [](C c) -> Results { return (c.flag("new_axis") ? stack : concat)(c.sequence(0), c.integer("axis")); }},
    {"If", [](C c) { return c.run(c.subgraph(holds(c, c.items()[0]) ? "then_branch" : "else_branch"), {}); }},
    {"Loop", loop},
    {"Scan", scan},
    {"SequenceAt", [](C c) -> Results { return c.sequence(0)[resolve(c.whole_number(1), std::ssize(c.sequence(0)))]; }},
    {"SequenceConstruct", [](C c) { return sequence_of(c.all(), c.items()[0].element); }},
    {"SequenceEmpty", [](C) { return sequence_of({}, Element::Undefined); }},
    {"SequenceInsert", insert_in_sequence},
    {"SequenceLength", [](C c) -> Results { return length_value(c.graph(), c.sequence(0).size()); }},
    {"SplitToSequence", split_to_sequence},
};

}  // namespace

std::span<const Operator> control_operators() { return kControlOperators; }

}  // namespace bivy::onnx
