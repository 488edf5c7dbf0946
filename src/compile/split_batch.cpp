// Follows the batch axis through a program. Each value is either whole, and the same on every worker, or split along
// one axis whose length is a multiple of the batch. An op that folds the split axis away is followed by an all-reduce.
// Any other op that mixes rows gets its inputs gathered.
#include <algorithm>
#include <utility>

#include "compile/passes.h"
#include "graph/ops.h"
#include "graph/primitives/primitive.h"

namespace bivy {
namespace {

using Axis = std::optional<int64_t>;

bool splittable(const Dim& dim) {
  const std::optional<Dim> per_row = dim.divided_by(kBatch);
  return dim != 0 && per_row && !per_row->mentions(kBatch);
}

Axis first_splittable(const Shape& shape) {
  const auto found = std::ranges::find_if(shape, splittable);
  return found == shape.end() ? Axis() : found - shape.begin();
}

Dim own_length(const Dim& dim) { return dim.substitute({{kBatch, kOwnRows}}); }

// A split value is one whose shape counts this worker's rows.
Axis split_axis(const Value& value) {
  const auto found = std::ranges::find_if(value.shape(), [](const Dim& dim) { return dim.mentions(kOwnRows); });
  return found == value.shape().end() ? Axis() : found - value.shape().begin();
}

Value whole(const Value& value) {
  const Axis axis = split_axis(value);
  if (!axis) return value;
  const Value share = ops::swap_axes(value, 0, *axis);
  const Shape shape = substitute(share.shape(), {{kOwnRows, kBatch}});
  return ops::swap_axes(value.graph().add(Op::AllGather, {share}, {{"shape", shape}}), 0, *axis);
}

// `value` split along `axis`, or whole if there is no axis.
Value placed(const Value& value, Axis axis) {
  if (split_axis(value) == axis) return value;
  Value all = whole(value);
  if (!axis) return all;
  const Dim& length = all.shape()[*axis];
  return ops::slice(all, *axis, length.substitute({{kBatch, kRowsBefore}}), own_length(length));
}

Value all_reduce(const Value& partial, const std::string& reduction) {
  return partial.graph().add(Op::AllReduce, {partial}, {{"reduction", reduction}});
}

// Rewrites one node.
class Splitter {
 public:
  Splitter(Graph graph, const Node& node, std::vector<Value> inputs)
      : graph_(std::move(graph)), node_(node), in_(std::move(inputs)), shape_(node.types[0].shape) {}

  Value split() {
    if (primitive(node_.op).form == Form::Elementwise) return alike(any_split());
    switch (node_.op) {
      case Op::Input:
        return add(first_splittable(shape_));
      case Op::Iota:
        return placed(add(), first_splittable(shape_));
      case Op::Sum:
      case Op::Max:
        return reduction();
      case Op::Reshape:
        return reshape();
      case Op::Broadcast:
        return broadcast();
      case Op::Transpose:
        return add();
      case Op::Slice:
      case Op::Pad:
      case Op::Concat:
        return along_other_axes();
      case Op::Matmul:
        return matmul();
      case Op::Take:
        return take();
      case Op::ScatterAdd:
      case Op::ScatterSet:
        return scatter();
      case Op::Argsort:
        return alike(any_split() == std::ssize(shape_) - 1 ? std::nullopt : any_split());
      case Op::Convolution:  // only the first axis of these can be split, and never a weight's
      case Op::ConvolutionInput:
        return add(any_split());
      case Op::ConvolutionWeight:
        return convolution_weight();
      default:
        return alike(std::nullopt);
    }
  }

 private:
  // Adds the node on the inputs as they now are. If it states its output's shape, that is split along `axis`.
  Value add(Axis axis = std::nullopt) const {
    Attributes attributes = node_.attributes;
    if (const auto shape = attributes.find("shape"); axis && shape != attributes.end()) {
      std::get<Shape>(shape->second)[*axis] = own_length(shape_[*axis]);
    }
    return graph_.add(node_.op, in_, attributes);
  }

  void place(size_t input, Axis axis) { in_[input] = placed(in_[input], axis); }

  // With the inputs and the output all split along one axis, or all whole.
  Value alike(Axis axis) {
    for (size_t input = 0; input < in_.size(); ++input) place(input, axis);
    return add(axis);
  }

  Axis any_split() const {
    for (const Value& input : in_) {
      if (const Axis axis = split_axis(input)) return axis;
    }
    return std::nullopt;
  }

  Value reduction() const {
    Value result = add();
    if (!split_axis(in_[0]) || split_axis(result)) return result;
    return all_reduce(result, node_.op == Op::Sum ? "sum" : "max");
  }

  // A share stays a share if the new axis starts where the old one did.
  Value reshape() {
    const Axis from = split_axis(in_[0]);
    for (int64_t axis = 0; from && axis < std::ssize(shape_); ++axis) {
      if (splittable(shape_[axis]) && product(shape_, 0, axis) == product(in_[0].shape(), 0, *from)) return add(axis);
    }
    return alike(std::nullopt);
  }

  // What grows to the batch's length grows only to this worker's.
  Value broadcast() const {
    Axis axis = split_axis(in_[0]);
    for (int64_t grown = 0; !axis && grown < std::ssize(shape_); ++grown) {
      if (in_[0].shape()[grown] == 1 && splittable(shape_[grown])) axis = grown;
    }
    return add(axis);
  }

  Value along_other_axes() {
    const Axis axis = any_split();
    const auto untouched = [&](const Value& input) {
      return own_length(input.shape()[*axis]) == own_length(shape_[*axis]);
    };
    return alike(axis && std::ranges::all_of(in_, untouched) ? axis : std::nullopt);
  }

  Value matmul() {
    const int64_t rows = std::ssize(shape_) - 2;
    const int64_t columns = rows + 1;
    const Axis a = split_axis(in_[0]);
    const Axis b = split_axis(in_[1]);
    if (a.value_or(rows) < rows) return alike(a);
    if (b.value_or(rows) < rows) return alike(b);
    if (a == rows) {
      place(1, std::nullopt);
    } else if (b == columns) {
      place(0, std::nullopt);
    } else if (a || b) {  // the product sums over the batch
      place(0, columns);
      place(1, rows);
      return all_reduce(add(), "sum");
    }
    return add();
  }

  Value convolution_weight() {
    if (!any_split()) return add();
    place(0, 0);
    place(1, 0);
    return all_reduce(add(), "sum");
  }

  // Where an axis of what is taken or scattered lies in the table, and in the ids.
  std::pair<Axis, Axis> sources_of(Axis taken) const {
    if (!taken) return {};
    const int64_t axis = node_.get<int64_t>("axis");
    const int64_t batch_axes = node_.get<int64_t>("batch_axes");
    const int64_t picks = in_[1].rank() - batch_axes;
    if (*taken < batch_axes) return {taken, taken};
    if (*taken < axis) return {taken, std::nullopt};
    if (*taken < axis + picks) return {std::nullopt, *taken - axis + batch_axes};
    return {*taken - picks + 1, std::nullopt};
  }

  // An axis of what is taken or scattered along which the ids, or else the table, are already split.
  Axis taken_split(int64_t rank) const {
    for (const size_t input : {1, 0}) {
      for (int64_t axis = 0; split_axis(in_[input]) && axis < rank; ++axis) {
        const auto [table, ids] = sources_of(axis);
        if ((input == 0 ? table : ids) == split_axis(in_[input])) return axis;
      }
    }
    return std::nullopt;
  }

  Value take() {
    const auto [table, ids] = sources_of(taken_split(std::ssize(shape_)));
    place(0, table);
    place(1, ids);
    return add();
  }

  Value scatter() {
    const Axis updates = split_axis(in_[2]) ? split_axis(in_[2]) : taken_split(in_[2].rank());
    const auto [table, ids] = sources_of(updates);
    const bool into_shared_rows = updates && !table;
    if (into_shared_rows && node_.op == Op::ScatterSet) return alike(std::nullopt);
    place(0, table);
    place(1, ids);
    place(2, updates);
    if (!into_shared_rows) return add();
    const Value base = std::exchange(in_[0], ops::zeros_like(in_[0]));
    return base + all_reduce(add(), "sum");
  }

  Graph graph_;
  const Node& node_;
  std::vector<Value> in_;
  const Shape& shape_;
};

}  // namespace

Program split_batch(const Program& program) {
  Rewriter rewriter(program.graph);
  rewriter.apply(program.nodes(), [&](int /*id*/, const Node& node, std::vector<Value> inputs) {
    return outputs_of(Splitter(rewriter.graph(), node, std::move(inputs)).split());
  });
  Program split = rewriter.mapped(program);
  for (size_t i = 0; i < split.fetches.size(); ++i) {
    split.fetches[i] = placed(split.fetches[i], first_splittable(program.fetches[i].shape()));
  }
  return split;
}

}  // namespace bivy
