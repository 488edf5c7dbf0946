#include "compile/cut.h"

#include <algorithm>

namespace bivy {
namespace {

// Fewer would not pay for streaming the other operand past them.
constexpr int64_t kLeastProductRows = 16;
constexpr int64_t kLeastPixels = 512;

class Cutter {
 public:
  Cutter(const Step& step, int64_t parts)
      : parts_(parts),
        cut_{step, std::vector<int64_t>(step.inputs.size()), std::vector<int64_t>(step.outputs.size())} {}

  std::optional<Cut> run() {
    const auto unsuited = [](const View& view) { return view.live || view.size() == 0; };
    if (std::ranges::any_of(step().inputs, unsuited) || std::ranges::any_of(step().outputs, unsuited))
      return std::nullopt;
    const bool done =
        std::holds_alternative<Loop>(step().work) ? loop() : std::holds_alternative<Node>(step().work) && node();
    return done ? std::optional(std::move(cut_)) : std::nullopt;
  }

 private:
  Step& step() { return cut_.step; }

  // Into equal stretches of its row-major order, by shortening axes before `end` only.
  bool divide(View& view, int64_t& shift, size_t end) const {
    const Run outermost = runs_of(view).back();
    if (outermost.length % parts_ != 0) return false;
    shift = outermost.length / parts_ * outermost.stride;
    int64_t left = parts_;
    for (size_t axis = 0; left > 1 && axis < std::min(end, view.shape.size()); ++axis) {
      const int64_t taken = std::min(left, view.shape[axis]);
      if (left % taken != 0 || view.shape[axis] % taken != 0) return false;
      view.shape[axis] /= taken;
      left /= taken;
    }
    return left == 1;
  }

  bool input(size_t i, size_t end = SIZE_MAX) { return divide(step().inputs[i], cut_.input_shifts[i], end); }
  bool output(size_t i, size_t end = SIZE_MAX) { return divide(step().outputs[i], cut_.output_shifts[i], end); }

  bool all_inputs(size_t end = SIZE_MAX) {
    for (size_t i = 0; i < step().inputs.size(); ++i) {
      if (!input(i, end)) return false;
    }
    return true;
  }

  bool loop() {
    const int64_t size = step().inputs[0].size();
    std::vector<Loop::Result>& results = std::get<Loop>(step().work).results;
    for (size_t i = 0; i < results.size(); ++i) {
      Loop::Result& result = results[i];
      if (size / (result.folded * result.inner) % parts_ == 0) {
        if (!output(i)) return false;
        continue;
      }
      if (result.folded * result.inner != size || result.folded % parts_ != 0 || result.folded < 8 * parts_)
        return false;
      result.folded /= parts_;
      cut_.output_shifts[i] = Cut::kPartial;
    }
    return all_inputs();
  }

  bool node() {
    const Node& node = std::get<Node>(step().work);
    if (node.op == Op::Matmul) return matmul();
    if (node.op == Op::Convolution || node.op == Op::ConvolutionInput) return convolution(node);
    if (node.op != Op::Concat && node.op != Op::Take && node.op != Op::ScatterAdd) return false;
    if (node.op == Op::Take && node.get<int64_t>("axis") == 0)
      return output(0, step().inputs[1].shape.size()) && input(1);
    const int64_t end = node.get<int64_t>(node.op == Op::Concat ? "axis" : "batch_axes");
    return all_inputs(end) && output(0, end);
  }

  bool matmul() {
    const View left = step().inputs[0];
    const size_t rows = left.shape.size() - 2;
    if (left.size() > left.shape[rows] * left.shape.back()) return all_inputs(rows) && output(0, rows);
    return left.strides.back() == 1 && left.shape[rows] >= kLeastProductRows * parts_ && input(0, rows + 1) &&
           output(0, rows + 1);
  }

  // By images. Groups may go to a library's kernel, which threads cannot share.
  bool convolution(const Node& node) {
    const View& fewer = node.op == Op::Convolution ? step().outputs[0] : step().inputs[0];
    return node.get<int64_t>("groups") == 1 && fewer.size() / fewer.shape.back() >= kLeastPixels * parts_ &&
           input(0, 1) && output(0, 1);
  }

  int64_t parts_;
  Cut cut_;
};

}  // namespace

std::optional<Cut> cut(const Step& step, int64_t parts) { return Cutter(step, parts).run(); }

}  // namespace bivy
