#include "onnx/call.h"

#include <numeric>

#include "base/text.h"
#include "nn/axes.h"
#include "onnx/import.h"
#include "onnx/workspace.h"

namespace bivy::onnx {
namespace {

constexpr int64_t kMostElements = int64_t{1} << 32;
// The longest list of lengths, axes or settings.
constexpr int64_t kLongestList = int64_t{1} << 16;

std::vector<std::span<const Operator>> families() {
  return {elementwise_operators(), reducing_operators(), layout_operators(), indexing_operators(),
          spatial_operators(),     layer_operators(),    control_operators()};
}

}  // namespace

const Graph& Call::graph() const { return workspace_.graph; }

const Value& Call::in(size_t input) const {
  if (!has(input)) throw InputError("its input {} must be a tensor.", input + 1);
  return *inputs_[input].value;
}

std::vector<Value> Call::all() const {
  std::vector<Value> values = {in(0)};
  for (size_t input = 1; input < inputs_.size(); ++input) values.push_back(in(input));
  return values;
}

const std::vector<Value>& Call::sequence(size_t input) const {
  if (input >= inputs_.size() || !inputs_[input].sequence) {
    throw InputError("its input {} must be a sequence.", input + 1);
  }
  return *inputs_[input].sequence;
}

Shape Call::lengths(size_t input) const {
  const Folder::Known& known = workspace_.folder.known(in(input));
  require(known.numbers.size() <= kLongestList, "it is given too many lengths");
  Shape lengths;
  for (int64_t position = 0; position < known.numbers.size(); ++position) {
    lengths.push_back(known.length_at(position));
    require(lengths.back().fixed() || lengths.back().mentions(kBatch), "it needs whole numbers");
  }
  return lengths;
}

Dim Call::length(size_t input) const {
  require(product(in(input).shape()) == 1, "it is given several numbers where it needs one");
  return lengths(input)[0];
}

Extents Call::whole_numbers(size_t input) const {
  Extents numbers;
  for (const Dim& length : lengths(input)) numbers.push_back(fixed(length));
  return numbers;
}

int64_t Call::whole_number(size_t input) const { return fixed(length(input)); }

std::vector<double> Call::numbers(size_t input) const {
  const Tensor& known = workspace_.folder.numbers(in(input));
  std::vector<double> numbers(known.size());
  for (int64_t position = 0; position < known.size(); ++position) numbers[position] = known.at(position);
  return numbers;
}

double Call::number(size_t input) const {
  require(product(in(input).shape()) == 1, "it is given several numbers where it needs one");
  return numbers(input)[0];
}

std::optional<double> Call::try_number(size_t input) const {
  if (product(in(input).shape()) != 1) return std::nullopt;
  const std::optional<Tensor> known = workspace_.folder.try_numbers(in(input));
  return known ? std::optional(known->at(0)) : std::nullopt;
}

template <typename T>
const T& Call::attribute(std::string_view name) const {
  const auto found = node_.attributes.find(name);
  const T* value = found == node_.attributes.end() ? nullptr : std::get_if<T>(&found->second);
  if (value == nullptr) throw InputError("its attribute {} is missing or of the wrong kind.", quote(name));
  return *value;
}

int64_t Call::integer(std::string_view name) const { return attribute<int64_t>(name); }

double Call::real(std::string_view name) const { return attribute<double>(name); }

std::string Call::text(std::string_view name, std::string_view otherwise) const {
  return given(name) ? attribute<std::string>(name) : std::string(otherwise);
}

size_t Call::choice(std::string_view name, const std::vector<std::string>& choices) const {
  const auto found = std::ranges::find(choices, text(name, choices[0]));
  if (found == choices.end()) {
    throw Unsupported("its {} is {}, and Bivy has {}.", name, quote(text(name)), quote_list(choices));
  }
  return found - choices.begin();
}

Extents Call::integers(std::string_view name) const { return given(name) ? attribute<Extents>(name) : Extents(); }

std::vector<double> Call::reals(std::string_view name) const {
  return given(name) ? attribute<std::vector<double>>(name) : std::vector<double>();
}

std::vector<std::string> Call::texts(std::string_view name) const {
  return given(name) ? attribute<std::vector<std::string>>(name) : std::vector<std::string>();
}

Element Call::element(std::string_view name) const {
  require(integer(name) > 0 && integer(name) <= INT32_MAX, "it names no type");
  return static_cast<Element>(integer(name));
}

Item Call::tensor(std::string_view name) const {
  const auto& stored = attribute<FileTensor>(name);
  require_stored(stored.element);
  return {graph().constant(*stored.values), stored.element};
}

const FileGraph& Call::subgraph(std::string_view name) const {
  return *attribute<std::shared_ptr<const FileGraph>>(name);
}

Extents Call::integers_or_input(std::string_view name, size_t input) const {
  return has(input) ? whole_numbers(input) : integers(name);
}

int64_t Call::axis() const { return resolve(integer("axis"), in().rank()); }

const Operator* find_operator(std::string_view name) {
  for (const std::span<const Operator> family : families()) {
    if (const auto found = std::ranges::find(family, name, &Operator::name); found != family.end()) return &*found;
  }
  return nullptr;
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const std::span<const Operator> family : families()) {
    for (const Operator& row : family) names.emplace_back(row.name);
  }
  std::ranges::sort(names);
  return names;
}

void require(bool holds, std::string_view rule) {
  if (!holds) throw InputError("{}.", rule);
}

int64_t resolve(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) throw InputError("there is no axis {} among {}.", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Extents resolve(const Extents& axes, int64_t rank) {
  Extents resolved;
  for (const int64_t axis : axes) {
    require(std::ranges::count(resolved, resolve(axis, rank)) == 0, "it names an axis twice");
    resolved.push_back(resolve(axis, rank));
  }
  return resolved;
}

Extents axes_from(int64_t first, int64_t end) {
  Extents axes(std::max<int64_t>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

int64_t fixed(const Dim& length) {
  if (length.fixed()) return *length.fixed();
  throw Unsupported("it needs a fixed number where it has {}. Export the model with a fixed batch of 1.",
                    to_string(length));
}

void require_sane(const Shape& shape) {
  double elements = 1;
  for (const Dim& length : substitute(shape, {{kBatch, 1}})) {
    elements *= std::max(std::abs(static_cast<double>(fixed(length))), 1.0);
  }
  if (shape.size() > kMostAxes || elements > kMostElements) {
    throw InputError("it makes a tensor of {}. Bivy takes at most {} axes and 2^32 elements for a row.",
                     shape.size() > kMostAxes ? counted(std::ssize(shape), "length") : to_string(shape), kMostAxes);
  }
}

Value length_value(const Graph& graph, const Dim& length) {
  if (length.fixed()) return graph.constant(Tensor::of<int64_t>({}, {*length.fixed()}));
  // An extent is never negative, and a polynomial may be.
  std::optional<Value> total;
  for (const auto& [names, coefficient] : length.terms()) {
    Value term = length_value(graph, coefficient);
    for (const std::string& name : names) term = term * axes::length(graph, name);
    total = total ? *total + term : term;
  }
  return *total;
}

Value floats(const Graph& graph, const std::vector<double>& numbers) {
  return graph.constant(Tensor::of<float>({std::ssize(numbers)}, {numbers.begin(), numbers.end()}));
}

Value to_float(const Value& x) { return ops::cast(x, DType::Float32); }

Value pick(const Value& x, int64_t axis, const Dim& index) {
  return axes::without(ops::slice(x, resolve(axis, x.rank()), index, 1), {axis});
}

std::vector<Value> cut(const Value& x, int64_t axis, const Shape& lengths) {
  std::vector<Value> parts;
  Dim start = 0;
  for (const Dim& length : lengths) {
    parts.push_back(ops::slice(x, axis, start, length));
    start = start + length;
  }
  require(start == x.shape()[axis], "the parts must add up to the whole axis");
  return parts;
}

Dim steps_over(const Dim& span, int64_t step) {
  if (at_most(span, 0) == true) return 0;
  if (const std::optional<Dim> exact = span.divided_by(step)) return *exact;
  return (fixed(span) / step) + 1;
}

}  // namespace bivy::onnx
