#include "compile/view.h"

namespace bivy {
namespace {

// Each new axis must lie within one run of the old view.
std::optional<Extents> reshaped_strides(const View& input, const Extents& shape) {
  if (input.dense()) return row_major_strides(shape);
  std::vector<Run> runs = runs_of(input);
  auto run = runs.begin();
  Extents strides(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (run->length == 1 && run + 1 != runs.end()) ++run;
    if (run->length % shape[axis] != 0) return std::nullopt;
    strides[axis] = run->stride;
    *run = {run->length / shape[axis], run->stride * shape[axis]};
  }
  return strides;
}

}  // namespace

bool View::dense() const {
  const std::vector<Run> runs = runs_of(*this);
  return runs.size() == 1 && runs[0].stride == 1;
}

std::vector<Run> runs_of(const View& view) {
  if (view.size() <= 1) return {{view.size(), 1}};
  std::vector<Run> runs;
  for (size_t axis = view.shape.size(); axis-- > 0;) {
    if (view.shape[axis] == 1) continue;
    if (!runs.empty() && view.strides[axis] == runs.back().length * runs.back().stride) {
      runs.back().length *= view.shape[axis];
    } else {
      runs.push_back({view.shape[axis], view.strides[axis]});
    }
  }
  return runs;
}

std::optional<View> rearrange(const View& input, const Node& node, const Extents& shape) {
  View view = input;
  view.shape = shape;
  if (node.op == Op::Reshape) {
    const std::optional<Extents> strides = reshaped_strides(input, shape);
    if (!strides) return std::nullopt;
    view.strides = *strides;
    return view;
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (node.op == Op::Broadcast) {
      if (input.shape[axis] == 1) view.strides[axis] = 0;
    } else if (node.op == Op::Transpose) {
      view.strides[axis] = input.strides[node.get<Extents>("order")[axis]];
    } else {
      const std::optional<int64_t> start = node.get<Shape>("start")[axis].fixed();
      if (!start) throw InputError("slice: its start must follow from the inputs' shapes.");
      if (view.size() > 0) view.offset += *start * input.strides[axis];
      view.strides[axis] *= node.get<Extents>("step")[axis];
    }
  }
  return view;
}

}  // namespace bivy
