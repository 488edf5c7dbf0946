#pragma once

#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "graph/body.h"
#include "graph/primitives/primitive.h"
#include "support/reference_convolution.h"
#include "support/reference_elements.h"

// What a graph means, written as plainly as it can be: node by node, in double precision, with no part of the compiler.
namespace bivy::testing::reference {

struct Array {
  Array() = default;
  Array(DType type, Extents extents) : dtype(type), shape(std::move(extents)), values(element_count(shape)) {}
  Array(const Tensor& tensor) : Array(tensor.dtype(), tensor.shape()) {
    with_type(dtype, [&]<typename T>(T) { std::copy_n(tensor.values<T>().data(), size(), values.data()); });
  }

  int64_t size() const { return std::ssize(values); }
  /// The product of some of the axes.
  int64_t count(size_t first, size_t last = SIZE_MAX) const {
    return element_count(std::span(shape).subspan(first, std::min(last, shape.size()) - first));
  }
  /// One of the arrays that its last `rank` axes make.
  Array item(int64_t index, size_t rank) const {
    Array part(dtype, {shape.end() - static_cast<int64_t>(rank), shape.end()});
    std::copy_n(values.begin() + (index * part.size()), part.size(), part.values.begin());
    return part;
  }
  Tensor rounded() const {
    const Tensor tensor(dtype, shape);
    with_type(dtype, [&]<typename T>(T) { std::copy_n(values.data(), size(), tensor.values<T>().data()); });
    return tensor;
  }

  DType dtype = DType::Float32;
  Extents shape;
  std::vector<Number> values;
};

using Arrays = std::map<std::string, Array, std::less<>>;

inline Arrays widened(const TensorMap& tensors) { return {tensors.begin(), tensors.end()}; }

/// For each position in `shape`, in row-major order: `offset` plus the sum of its indices times `strides`.
inline std::vector<int64_t> walk(const Extents& shape, const Extents& strides, int64_t offset) {
  std::vector<int64_t> places = {offset};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    std::vector<int64_t> finer;
    for (const int64_t place : places) {
      for (int64_t i = 0; i < shape[axis]; ++i) finer.push_back(place + (i * strides[axis]));
    }
    places = std::move(finer);
  }
  return places;
}

class Interpreter {
 public:
  Interpreter(const Graph& graph, uint64_t seed) : graph_(graph) {
    for (const auto& [name, variable] : graph.variables()) variables[name] = initial_value(variable, seed);
  }

  /// One step: gives `fetches`, and makes the assignments that they or `targets` need.
  std::vector<Array> run(const std::vector<Value>& fetches, const Arrays& feeds = {}, std::vector<Value> targets = {}) {
    lengths_ = outer_lengths_;
    for (int id = 0; id < graph_.size(); ++id) bind_lengths(graph_.node(id), feeds);
    targets.insert(targets.end(), fetches.begin(), fetches.end());
    Arrays assigned;
    for (const int id : graph_.ancestors(targets)) {
      const Node& node = graph_.node(id);
      if (node.op == Op::Unique) {
        unique(id, node);
        continue;
      }
      if (node.op == Op::Scan || node.op == Op::Cond) {
        int output = 0;
        for (const Array& result : node.op == Op::Scan ? scan(node) : cond(node)) values_[{id, output++}] = result;
        continue;
      }
      values_[{id, 0}] = node.op == Op::Input ? feeds.at(node.get<std::string>("name")) : compute(id, node);
      if (node.op == Op::Assign) assigned[node.get<std::string>("variable")] = values_[{id, 0}];
    }
    for (const auto& [name, value] : assigned) variables[name] = value;
    std::vector<Array> results;
    results.reserve(fetches.size());
    for (const Value& fetch : fetches) results.push_back(values_.at(fetch.port()));
    return results;
  }

  Arrays variables;

 private:
  void bind_lengths(const Node& node, const Arrays& feeds) {
    const auto feed = node.op == Op::Input ? feeds.find(node.get<std::string>("name")) : feeds.end();
    for (size_t axis = 0; feed != feeds.end() && axis < feed->second.shape.size(); ++axis) {
      if (const auto name = node.types[0].shape[axis].name()) lengths_.emplace(*name, feed->second.shape[axis]);
    }
  }

  Extents bound(const Shape& shape) const { return fixed_extents(substitute(shape, lengths_)).value(); }
  const Array& in(const Node& node, size_t index = 0) const { return values_.at(node.inputs.at(index)); }

  Array compute(int id, const Node& node) const {
    if (node.op == Op::Constant) return node.get<Tensor>("value");
    if (node.op == Op::Read) return read(id, node);
    Array out(node.types[0].dtype, bound(node.types[0].shape));
    if (primitive(node.op).form == Form::Elementwise) return elementwise(node, out);
    // clang-format off
    switch (node.op) {
      case Op::Iota: for (int64_t i = 0; i < out.size(); ++i) out.values[i] = i; return out;
      case Op::Extent: out.values[0] = element_count(bound(node.get<Shape>("shape"))); return out;
      case Op::Assign: case Op::Reshape: case Op::AllReduce: case Op::AllGather: out.values = in(node).values; return out;
      case Op::Broadcast: case Op::Transpose: case Op::Slice: case Op::Pad: return rearrange(node, out);
      case Op::Concat: return concat(node, out);
      case Op::Sum: case Op::Max: return reduce(node, out);
      case Op::Matmul: return matmul(in(node, 0), in(node, 1), out);
      case Op::Take: case Op::ScatterAdd: case Op::ScatterSet: return follow_ids(node, out);
      case Op::Lstsq: return lstsq(in(node, 0), in(node, 1), out);
      case Op::Argsort: return argsort(in(node), out);
      case Op::Convolution: case Op::ConvolutionInput: case Op::ConvolutionWeight: return convolve(node, out);
      default: throw InternalError("the reference lacks {}.", primitive(node.op).name);
    }
    // clang-format on
  }

  Array read(int id, const Node& node) const {
    const auto& name = node.get<std::string>("variable");
    const Array* value = &variables.at(name);
    for (const int earlier : graph_.ancestors(std::vector{graph_.value({id, 0})})) {
      const Node& other = graph_.node(earlier);
      if (other.op == Op::Assign && other.get<std::string>("variable") == name) value = &values_.at({earlier, 0});
    }
    return *value;
  }

  Array elementwise(const Node& node, Array out) const {
    const auto operand = [&](size_t index) { return in(node, std::min(index, node.inputs.size() - 1)).values.data(); };
    const Number* a = operand(0);
    const Number* b = operand(1);
    const Number* c = operand(2);
    const DType from = in(node).dtype;
    for (Number& result : out.values) result = element(node.op, from, out.dtype, *a++, *b++, *c++);
    return out;
  }

  Array rearrange(const Node& node, Array out) const {
    const Array& x = in(node);
    const bool pads = node.op == Op::Pad;
    const Extents dense = row_major_strides(pads ? out.shape : x.shape);
    Extents strides = dense;
    int64_t offset = 0;
    for (size_t axis = 0; axis < dense.size(); ++axis) {
      if (node.op == Op::Broadcast) {
        if (x.shape[axis] == 1) strides[axis] = 0;
      } else if (node.op == Op::Transpose) {
        strides[axis] = dense[node.get<Extents>("order")[axis]];
      } else {
        offset += bound(node.get<Shape>("start"))[axis] * dense[axis];
        strides[axis] *= node.get<Extents>("step")[axis];
      }
    }
    int64_t i = 0;
    for (const int64_t place : walk(pads ? x.shape : out.shape, strides, offset)) {
      out.values.at(pads ? place : i) = x.values.at(pads ? i : place);
      ++i;
    }
    return out;
  }

  Array concat(const Node& node, Array out) const {
    const int64_t axis = node.get<int64_t>("axis");
    int64_t start = 0;
    for (const Port part : node.inputs) {
      const Array& x = values_.at(part);
      const Number* next = x.values.data();
      for (const int64_t place : walk(x.shape, row_major_strides(out.shape), start)) out.values[place] = *next++;
      start += x.count(axis);
    }
    return out;
  }

  Array reduce(const Node& node, Array out) const {
    const Array& x = in(node);
    Extents strides = row_major_strides(out.shape);
    std::fill_n(strides.begin() + node.get<int64_t>("axis"), node.get<int64_t>("count"), 0);
    if (node.op == Op::Max) std::ranges::fill(out.values, lowest(x.dtype));
    const Number* next = x.values.data();
    for (const int64_t place : walk(x.shape, strides, 0)) {
      Number& total = out.values[place];
      total = element(node.op == Op::Max ? Op::Maximum : Op::Add, x.dtype, x.dtype, total, *next++);
    }
    return out;
  }

  static Array matmul(const Array& a, const Array& b, Array out) {
    const int64_t rows = a.shape[a.shape.size() - 2];
    const int64_t depth = a.shape.back();
    const int64_t columns = b.shape.back();
    for (int64_t at = 0; depth > 0 && at < out.size(); ++at) {
      const Number* row = &a.values[at / columns * depth];
      const Number* column = &b.values[(at / (rows * columns) * depth * columns) + (at % columns)];
      Number sum = 0;
      for (int64_t k = 0; k < depth; ++k) sum += row[k] * column[k * columns];
      out.values[at] = sum;
    }
    return out;
  }

  // Of full rank only. It solves the normal equations, or for a wide matrix those of its transpose.
  static Array lstsq(const Array& a, const Array& b, Array out) {
    const int64_t rows = a.shape[a.shape.size() - 2];
    const int64_t unknowns = a.shape.back();
    for (int64_t i = 0; out.size() > 0 && i < a.count(0, a.shape.size() - 2); ++i) {
      const Array matrix = a.item(i, 2);
      Array turned(a.dtype, {unknowns, rows});
      for (int64_t at = 0; const int64_t place : walk(turned.shape, {1, unknowns}, 0))
        turned.values[at++] = matrix.values[place];
      const Array x = rows >= unknowns ? solve(product(turned, matrix), product(turned, b.item(i, 2)))
                                       : product(turned, solve(product(matrix, turned), b.item(i, 2)));
      std::ranges::copy(x.values, out.values.begin() + (i * x.size()));
    }
    return out;
  }

  static Array product(const Array& a, const Array& b) { return matmul(a, b, {a.dtype, {a.shape[0], b.shape[1]}}); }

  // Gauss and Jordan, for a positive definite matrix.
  static Array solve(Array square, Array sides) {
    const int64_t size = square.shape[0];
    for (int64_t pivot = 0; pivot < size; ++pivot) {
      for (int64_t row = 0; row < size; ++row) {
        const Number factor =
            (square.values[(row * size) + pivot] - (row == pivot ? 1 : 0)) / square.values[pivot * (size + 1)];
        for (Array* matrix : {&square, &sides}) {
          const int64_t width = matrix->shape[1];
          for (int64_t k = 0; k < width; ++k)
            matrix->values[(row * width) + k] -= factor * matrix->values[(pivot * width) + k];
        }
      }
    }
    return sides;
  }

  std::vector<Array> call(const Node& node, std::string_view body, const std::vector<Array>& inputs) const {
    Interpreter inner(*node.get<Subgraph>(body), 0);
    inner.outer_lengths_ = lengths_;
    Arrays feeds;
    for (const Array& input : inputs) feeds.emplace(std::to_string(feeds.size()), input);
    return inner.run(results_of(inner.graph_), feeds);
  }

  std::vector<Array> cond(const Node& node) const {
    std::vector<Array> inputs;
    for (size_t i = 1; i < node.inputs.size(); ++i) inputs.push_back(in(node, i));
    return call(node, in(node).values[0] != 0 ? "yes" : "no", inputs);
  }

  std::vector<Array> scan(const Node& node) const {
    const size_t states = node.get<int64_t>("states");
    const size_t first_whole = states + node.get<int64_t>("items");
    const size_t first_sum = node.types.size() - node.get<int64_t>("sums");
    std::vector<Array> outputs;
    outputs.reserve(node.types.size());
    for (const Type& type : node.types) {
      outputs.push_back(outputs.size() < states ? in(node, outputs.size()) : Array(type.dtype, bound(type.shape)));
    }
    const int64_t count = in(node, states).shape[0];
    for (int64_t turn = 0; turn < count; ++turn) {
      const int64_t item = node.get<int64_t>("reverse") != 0 ? count - 1 - turn : turn;
      std::vector<Array> inputs(outputs.begin(), outputs.begin() + static_cast<int64_t>(states));
      for (size_t i = states; i < node.inputs.size(); ++i) {
        inputs.push_back(i < first_whole ? in(node, i).item(item, in(node, i).shape.size() - 1) : in(node, i));
      }
      const std::vector<Array> results = call(node, "body", inputs);
      for (size_t i = 0; i < results.size(); ++i) {
        const bool stacks = i >= states && i < first_sum;
        Number* to = outputs[i].values.data() + (stacks ? item * results[i].size() : 0);
        for (const Number value : results[i].values) *to = i < first_sum ? value : *to + value, ++to;
      }
    }
    return outputs;
  }

  Array follow_ids(const Node& node, Array out) const {
    const Array& table = in(node, 0);
    const Array& ids = in(node, 1);
    const int64_t axis = node.get<int64_t>("axis");
    const int64_t batch_axes = node.get<int64_t>("batch_axes");
    const int64_t outer = table.count(batch_axes, axis);
    const int64_t inner = table.count(axis + 1);
    const int64_t picks = ids.count(batch_axes);
    if (node.op != Op::Take) out = table;
    const Array& picked = node.op == Op::Take ? out : in(node, 2);
    for (int64_t at = 0; at < picked.size(); ++at) {
      const int64_t slab = at / inner / picks;
      const auto id = static_cast<int64_t>(ids.values[(slab / outer * picks) + (at / inner % picks)]);
      const int64_t place = (((slab * table.shape[axis]) + id) * inner) + (at % inner);
      if (node.op == Op::Take) {
        out.values[at] = table.values.at(place);
      } else {
        const Number before = node.op == Op::ScatterAdd ? out.values.at(place) : 0;
        out.values.at(place) = element(Op::Add, out.dtype, out.dtype, before, picked.values[at]);
      }
    }
    return out;
  }

  static Array argsort(const Array& x, Array out) {
    const int64_t length = x.shape.back();
    for (int64_t start = 0; start < x.size(); start += length) {
      const auto key = [&](Number position) {
        const Number value = x.values[start + static_cast<int64_t>(position)];
        return std::isnan(value) ? std::pair(true, Number(0)) : std::pair(false, value);
      };
      const std::span row = std::span(out.values).subspan(start, length);
      std::iota(row.begin(), row.end(), 0);
      std::ranges::stable_sort(row, {}, key);
    }
    return out;
  }

  Array convolve(const Node& node, Array out) const {
    const Array& x = node.op == Op::ConvolutionInput ? out : in(node, 0);
    const Array& w = node.op == Op::ConvolutionWeight ? out : in(node, 1);
    const Array& y = node.op == Op::Convolution ? out : in(node, node.op == Op::ConvolutionInput ? 0 : 1);
    for_each_product(node, x.shape, w.shape, y.shape, [&](int64_t input, int64_t weight, int64_t output) {
      if (&y == &out) out.values[output] += x.values[input] * w.values[weight];
      if (&x == &out) out.values[input] += y.values[output] * w.values[weight];
      if (&w == &out) out.values[weight] += x.values[input] * y.values[output];
    });
    return out;
  }

  void unique(int id, const Node& node) {
    Array positions = in(node);
    Array distinct(positions.dtype, {0});
    std::map<Number, int64_t> seen;
    for (Number& value : positions.values) {
      const auto [entry, is_new] = seen.emplace(value, distinct.size());
      if (is_new) distinct.values.push_back(value);
      value = entry->second;
    }
    distinct.shape = {distinct.size()};
    lengths_.emplace(node.get<std::string>("length"), distinct.size());
    values_[{id, 0}] = distinct;
    values_[{id, 1}] = positions;
  }

  Graph graph_;
  Bindings outer_lengths_;
  Bindings lengths_;
  std::map<Port, Array> values_;
};

}  // namespace bivy::testing::reference
