// Bivy's primitives as ONNX's operators.
#include "onnx/export/translate.h"

#include <algorithm>
#include <limits>

#include "base/text.h"
#include "compile/passes.h"
#include "graph/ops.h"
#include "graph/primitives/primitive.h"
#include "onnx/export/elementwise.h"
#include "onnx/export/held.h"

namespace bivy::onnx::exporting {
namespace {

// Runtimes have few ops for bool.
Wire as_number(const Wire& x) { return x.element == Element::Bool ? cast(x, Element::Int32) : x; }

double lowest(DType dtype) {
  if (dtype == DType::Float32) return -std::numeric_limits<double>::infinity();
  return with_type(dtype, []<typename T>(T) { return static_cast<double>(std::numeric_limits<T>::lowest()); });
}

// ONNX does not say what ReduceMax makes of NaN.
Wire largest(const Wire& x, const Extents& axes) {
  const Wire result = cast(fold("ReduceMax", as_number(x), axes, true), x.element);
  if (x.element != Element::Float32) return result;
  return where(largest(is_nan(x), axes), std::numeric_limits<double>::quiet_NaN(), result);
}

// One node, whose inputs have been translated.
class Translation {
 public:
  Translation(Builder& builder, const Value& result, std::vector<Held> inputs)
      : builder_(builder), result_(result), node_(result.node()), shape_(result.shape()), in_(std::move(inputs)) {}

  Held held() const {
    if (primitive(node_.op).form == Form::Elementwise) return each_element();
    switch (node_.op) {
      case Op::Constant:
        return plain(builder_.tensor(node_.get<Tensor>("value")));
      case Op::Iota:
        return plain(emit("Range", {scalar(0), scalar(shape_[0]), scalar(1)}));
      case Op::Extent:
        return plain(scalar(product(node_.get<Shape>("shape"))));
      case Op::Reshape:
        return full(0).reshaped(shape_);
      case Op::Broadcast:
        return in_[0];
      case Op::Transpose:
        return in_[0].transposed(node_.get<Extents>("order"));
      case Op::Slice:
        return slice();
      case Op::Pad:
        return pad();
      case Op::Concat:
        return joined();
      case Op::Sum:
      case Op::Max:
        return reduction();
      case Op::Matmul:
        return plain(emit("MatMul", {full(0).in_order(), full(1).in_order()}));
      case Op::Take:
        return node_.get<int64_t>("batch_axes") == 0 ? take() : by_elements();
      case Op::ScatterAdd:
      case Op::ScatterSet:
        return by_elements();
      case Op::Argsort:
        return argsort();
      case Op::Convolution:
      case Op::ConvolutionInput:
        return convolution();
      default:
        refuse(node_);
    }
  }

 private:
  Held full(size_t input) const { return in_[input].expanded(result_.operand(input).shape()); }
  Held plain(const Wire& wire) const { return Held::plain(wire, shape_); }
  Wire typed(const Wire& wire) const { return cast(wire, element_of(result_.dtype())); }

  Wire scalar(const Dim& length) const {
    if (const std::optional<int64_t> fixed = length.fixed()) return builder_.tensor(Tensor::of<int64_t>({}, {*fixed}));
    return emit("Squeeze", {builder_.lengths({length})});
  }

  // That of the input that would cost most to rearrange.
  Extents shared_order() const {
    const auto weight = [](const Held& held) {
      return std::pair(held.varies, -std::ranges::count(held.shape, Dim(1)));
    };
    return std::ranges::max(in_, {}, weight).order;
  }

  Held each_element() const {
    const Extents order = shared_order();
    Shape joint(shape_.size(), 1);
    std::vector<Wire> operands;
    for (const Held& input : in_) {
      operands.push_back(input.arranged(order).wire);
      for (size_t axis = 0; axis < joint.size(); ++axis) {
        if (input.shape[axis] != 1) joint[axis] = input.shape[axis];
      }
    }
    return {elementwise(node_, operands), order, joint};
  }

  Held slice() const {
    const Held x = full(0);
    const auto& start = node_.get<Shape>("start");
    const auto& step = node_.get<Extents>("step");
    Shape starts;
    Shape ends;
    Extents axes;
    Extents steps;
    for (int64_t axis = 0; axis < std::ssize(shape_); ++axis) {
      if (shape_[axis] == x.shape[axis]) continue;
      starts.push_back(start[axis]);
      ends.push_back(start[axis] + shape_[axis] * step[axis]);
      axes.push_back(x.place_of(axis));
      steps.push_back(step[axis]);
    }
    return {emit("Slice", {x.wire, builder_.lengths(starts), builder_.lengths(ends), builder_.integers(axes),
                           builder_.integers(steps)}),
            x.order, shape_};
  }

  Held pad() const {
    const Held x = full(0);
    const Shape before = x.by_place(node_.get<Shape>("start"));
    const Extents step = x.by_place(node_.get<Extents>("step"));
    Shape part = x.by_place(x.shape);
    Wire wire = as_number(x.wire);
    for (int64_t axis = 0; axis < std::ssize(part); ++axis) {
      if (step[axis] == 1 || part[axis] == 0) continue;
      // Zeros follow each element. Those after the last are cut, since they may not fit.
      Extents gaps(2 * (part.size() + 1));
      gaps[part.size() + axis + 2] = step[axis] - 1;
      part[axis] = part[axis] * step[axis];
      wire = reshape(emit("Pad", {unsqueeze(wire, axis + 1), builder_.integers(gaps)}), part);
      part[axis] = part[axis] - (step[axis] - 1);
      wire = emit("Slice", {wire, builder_.integers({0}), builder_.lengths({part[axis]}), builder_.integers({axis})});
    }
    Shape amounts = before;
    for (size_t axis = 0; axis < part.size(); ++axis) {
      amounts.push_back(shape_[x.order[axis]] - before[axis] - part[axis]);
    }
    return {typed(emit("Pad", {wire, builder_.lengths(amounts)})), x.order, shape_};
  }

  Held joined() const {
    const Extents order = shared_order();
    std::vector<Wire> parts;
    parts.reserve(in_.size());
    for (size_t i = 0; i < in_.size(); ++i) {
      parts.push_back(in_[i].arranged(order).expanded(result_.operand(i).shape()).wire);
    }
    return {concat(parts, std::ranges::find(order, node_.get<int64_t>("axis")) - order.begin()), order, shape_};
  }

  Held reduction() const {
    Held x = full(0);
    Extents axes;
    for (int64_t i = 0; i < node_.get<int64_t>("count"); ++i)
      axes.push_back(x.place_of(node_.get<int64_t>("axis") + i));
    if (axes.empty()) return x;
    if (node_.op == Op::Sum) return {fold("ReduceSum", x.wire, axes, true), x.order, shape_};
    if (product(x.shape) == 0) {
      return Held::plain(builder_.numbers({lowest(result_.dtype())}, Extents(shape_.size(), 1), x.wire.element),
                         Shape(shape_.size(), 1));
    }
    if (x.wire.element != Element::Int64) return {largest(x.wire, axes), x.order, shape_};
    // ONNX Runtime 1.24 has ReduceMax wrong for int64 beyond 32 bits.
    Wire top = x.wire;
    for (const int64_t axis : axes) {
      top = builder_.add("TopK", {top, builder_.integers({1})}, {{"axis", axis}}, {top.element, Element::Int64})[0];
    }
    return {top, x.order, shape_};
  }

  // ONNX counts negative ids from the end. In Bivy they are an error, so they move out of range.
  Held checked_ids() const {
    Held ids = full(1);
    ids.wire = cast(ids.wire, Element::Int64);
    ids.wire = where(ids.wire < 0, ids.wire - scalar(result_.operand(0).shape()[node_.get<int64_t>("axis")]), ids.wire);
    return ids;
  }

  Held take() const {
    const Held table = full(0);
    const Held ids = checked_ids();
    const int64_t axis = node_.get<int64_t>("axis");
    Extents order;
    for (const int64_t own : table.order) {
      if (own != axis) order.push_back(own < axis ? own : own + std::ssize(ids.shape) - 1);
      for (size_t i = 0; own == axis && i < ids.order.size(); ++i) order.push_back(axis + ids.order[i]);
    }
    return {emit("Gather", {table.wire, ids.wire}, {{"axis", table.place_of(axis)}}), order, shape_};
  }

  // A take or a scatter with an id for each element. Merging the ids' own axes gives all operands the table's rank.
  Held by_elements() const {
    const Held table = full(0);
    const Held given = checked_ids();
    const int64_t axis = node_.get<int64_t>("axis");
    const int64_t batch_axes = node_.get<int64_t>("batch_axes");
    Shape picked = table.shape;
    picked[axis] = product(given.shape, batch_axes);
    Shape sparse = picked;
    for (int64_t other = batch_axes; other < std::ssize(sparse); ++other) {
      if (other != axis) sparse[other] = 1;
    }
    const Wire ids = given.reshaped(sparse).arranged(table.order).expanded(picked).wire;
    Settings settings = {{"axis", table.place_of(axis)}};
    if (node_.op == Op::Take) {
      return Held{emit("GatherElements", {table.wire, ids}, settings), table.order, picked}.reshaped(shape_);
    }
    if (node_.op == Op::ScatterAdd) settings["reduction"] = "add";
    const Wire updates = full(2).reshaped(picked).arranged(table.order).wire;
    return {emit("ScatterElements", {table.wire, ids, updates}, settings), table.order, shape_};
  }

  // TopK keeps equal elements in order, but has no rule for NaN. A second sort moves those to the end.
  Held argsort() const {
    const Wire x = as_number(full(0).in_order());
    const auto positions = [&](const Wire& keys) {
      const Wire count = builder_.lengths({shape_.back()});
      return builder_.add("TopK", {keys, count}, {{"largest", 0}}, {keys.element, Element::Int64})[1];
    };
    if (x.element != Element::Float32) return plain(positions(x));
    const auto at = [](const Wire& table, const Wire& ids) {
      return emit("GatherElements", {table, ids}, {{"axis", -1}});
    };
    const Wire first = positions(where(is_nan(x), 0, x));
    return plain(at(first, positions(at(cast(is_nan(x), Element::Float32), first))));
  }

  Held convolution() const {
    Extents channels_first = ops::all_axes(shape_);
    std::rotate(channels_first.begin() + 1, channels_first.end() - 1, channels_first.end());
    const auto& strides = node_.get<Extents>("strides");
    const auto& dilations = node_.get<Extents>("dilations");
    const auto& before = node_.get<Extents>("before");
    const auto& after = node_.get<Extents>("after");
    Extents pads = before;
    pads.insert(pads.end(), after.begin(), after.end());
    Extents kernel;
    Extents unreached;
    for (size_t i = 0; i < strides.size(); ++i) {
      kernel.push_back(result_.operand(1).shape()[i + 2].fixed().value_or(0));
      const int64_t padded = before[i] + shape_[i + 1].fixed().value_or(0) + after[i];
      unreached.push_back((padded - ((kernel[i] - 1) * dilations[i]) - 1) % strides[i]);
    }
    Settings settings = {{"strides", strides},
                         {"dilations", dilations},
                         {"pads", pads},
                         {"kernel_shape", kernel},
                         {"group", node_.get<int64_t>("groups")}};
    const bool transposed = node_.op == Op::ConvolutionInput;
    if (transposed) settings["output_padding"] = unreached;
    const std::vector<Wire> operands = {full(0).arranged(channels_first).wire, full(1).in_order()};
    return {emit(transposed ? "ConvTranspose" : "Conv", operands, settings), channels_first, shape_};
  }

  Builder& builder_;
  Value result_;
  const Node& node_;
  const Shape& shape_;
  std::vector<Held> in_;
};

template <typename Map>
const typename Map::mapped_type& named(const Map& map, const std::string& name, std::string_view lack) {
  const auto found = map.find(name);
  if (found == map.end()) throw InputError("the model cannot be exported: it {} {}.", lack, quote(name));
  return found->second;
}

}  // namespace

std::vector<Wire> translate(const std::vector<Value>& fetches, const TensorMap& weights,
                            const std::map<std::string, Wire>& feeds, Builder& builder) {
  const Program program = simplify(extract_program(fetches, {}));
  if (!program.updates.empty()) {
    throw InputError("the model cannot be exported: it changes {} as it predicts, and an ONNX model has no state.",
                     quote(program.updates.begin()->first));
  }
  // Now, and not in turn: the key that a draw reads first is not among the weights.
  for (const int id : program.nodes()) {
    if (program.graph.node(id).op == Op::Random) refuse(program.graph.node(id));
  }
  std::map<int, Held> done;
  const auto translated = [&](const Value& value) {
    const Node& node = value.node();
    if (node.op == Op::Input) {
      return Held::plain(named(feeds, node.get<std::string>("name"), "cannot predict without"), value.shape());
    }
    if (node.op == Op::Read) {
      const auto& name = node.get<std::string>("variable");
      return Held::plain(builder.tensor(named(weights, name, "has no value for"), name), value.shape());
    }
    std::vector<Held> inputs;
    inputs.reserve(node.inputs.size());
    for (const Port input : node.inputs) inputs.push_back(done.at(input.node));
    return Translation(builder, value, std::move(inputs)).held();
  };
  for (const int id : program.nodes()) {
    const Node& node = program.graph.node(id);
    builder.label = node.scope;
    Held held = translated(program.graph.value({id, 0}));
    held.varies =
        node.op == Op::Input || std::ranges::any_of(node.inputs, [&](Port in) { return done.at(in.node).varies; });
    done.emplace(id, std::move(held));
  }
  builder.label.clear();
  std::vector<Wire> results;
  results.reserve(program.fetches.size());
  for (const Value& fetch : program.fetches) {
    results.push_back(done.at(fetch.port().node).expanded(fetch.shape()).in_order());
  }
  return results;
}

}  // namespace bivy::onnx::exporting
