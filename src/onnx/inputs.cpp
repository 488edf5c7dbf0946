#include "onnx/inputs.h"

#include "base/text.h"

namespace bivy::onnx {
namespace {

std::string spelled(const Shape& shape) {
  Shape shown = shape;
  std::ranges::replace(shown, Dim(""), Dim("?"));
  return to_string(shown);
}

bool is_batch(const Dim& length) { return length == "batch" || length == "batch_size"; }

// `given` may have the row's elements in one flat list, if they leave no doubt.
Shape fitted(const Shape& declared, const Extents& given) {
  Shape row(declared.begin() + 1, declared.end());
  const auto fits = [](const Dim& length, int64_t number) { return length.fixed().value_or(number) == number; };
  if (std::ranges::equal(row, given, fits)) return shape_of(given);
  const auto is_open = [](const Dim& length) { return !length.fixed(); };
  if (given.size() <= 1 && std::ranges::count_if(row, is_open) == 1) {
    Dim& open = *std::ranges::find_if(row, is_open);
    open = 1;
    open = Dim(element_count(given)).divided_by(product(row)).value_or(0);
    if (open != 0) return row;
  }
  throw InputError("it is {}, and rows of the shape {} do not fit that.", spelled(declared), to_string(given));
}

Shape settled_shape(const Declaration& input, const RowShapes& row_shapes) {
  if (input.shape && input.shape->empty()) throw Unsupported("it is a scalar, and every input needs rows.");
  const Shape declared = input.shape.value_or(Shape{""});
  Shape row(declared.begin() + 1, declared.end());
  if (!is_batch(declared[0]) && std::ranges::any_of(row, is_batch)) {
    throw Unsupported("it is {}, and Bivy needs the batch first. Export the model with batch-first inputs.",
                      spelled(declared));
  }
  if (!input.shape || !fixed_extents(row)) {
    const std::optional<Extents> given = row_shapes ? row_shapes(input.name) : std::nullopt;
    if (!given) {
      throw ShapeNeeded("the file leaves the shape of the input {} open{}. Give data with a column of that name.",
                        quote(input.name), input.shape ? ", as " + spelled(declared) : "");
    }
    row = input.shape ? fitted(declared, *given) : shape_of(*given);
  }
  row.insert(row.begin(), declared[0].fixed() ? declared[0] : kBatch);
  require_sane(row);
  return row;
}

}  // namespace

DType input_type(const Declaration& input) {
  if (const std::optional<DType> dtype = stored_as(input.element)) return *dtype;
  if (input.element == Element::Undefined) throw Unsupported("the input {} is not a tensor.", quote(input.name));
  throw Unsupported("the input {} has the type {}, which is not supported.", quote(input.name),
                    element_name(input.element));
}

std::vector<Item> add_inputs(const Graph& graph, const std::vector<Declaration>& inputs, const RowShapes& row_shapes) {
  std::vector<Item> items;
  for (const Declaration& input : inputs) {
    const DType dtype = input_type(input);
    try {
      items.emplace_back(graph.input(input.name, settled_shape(input, row_shapes), dtype), input.element);
    } catch (const ShapeNeeded&) {
      throw;
    } catch (const InputError&) {
      rethrow_at("the input " + quote(input.name));
    }
  }
  return items;
}

}  // namespace bivy::onnx
