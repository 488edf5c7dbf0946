#include "features/encoder.h"

#include <algorithm>
#include <utility>

#include "base/random.h"
#include "base/text.h"
#include "features/column_kind.h"
#include "features/continuous.h"
#include "features/raw.h"
#include "features/read_cell.h"
#include "features/sequences.h"
#include "features/spelling.h"
#include "features/verdict.h"

namespace bivy::features {
namespace {

constexpr double kLargestWeight = 1e18;
constexpr int64_t kMostElementsInRun = int64_t{1} << 23;

/// A feature's first position in each tensor, and what fills them.
struct Plan {
  size_t value = 0;
  size_t bin = 0;
  size_t id = 0;
  /// Which of the bags it has, if any.
  std::optional<size_t> bag;
  /// The same for the keyed columns.
  std::optional<size_t> keyed;
  ColumnTransform::Encode encode;
};

template <typename T>
Strip<T> strip(const Tensor& tensor, size_t first) {
  return tensor.size() == 0 ? Strip<T>{} : Strip<T>{tensor.values<T>().data() + first, tensor.shape()[1]};
}

[[noreturn]] void refuse_unlabelled(const Cell& cell, const Label& label) {
  throw InputError("{}, but every row needs a label. Fill in or remove the row.",
                   holds(cell.place(), label.column, cell.text));
}

/// A tensor of `read(cell)` for each row.
template <typename T, typename Read>
Tensor encode_scalars(const data::Chunk& chunk, const std::string& column, const Read& read) {
  Tensor tensor(dtype_of<T>(), {chunk.rows()});
  column_shaped(chunk, column, Column::Shape::Scalars)
      .map_cells(read, [values = tensor.values<T>()](int64_t row, T value) { values[row] = value; });
  return tensor;
}

Tensor encode_amounts(const data::Chunk& chunk, const Label& label) {
  const Scaling scaling{Scale::None, label.mean, label.scale};
  check_percentages(column_shaped(chunk, label.column, Column::Shape::Scalars), label.column, label.format,
                    std::abs(label.mean) + (2 * label.scale));
  return encode_scalars<float>(chunk, label.column, [&](const Cell& cell) {
    const double value = read_number(cell, label.column, label.format);
    if (std::isnan(value)) refuse_unlabelled(cell, label);
    if (const Loss loss = label.objective.loss; loss == Loss::Gamma && value == 0) {
      refuse_cell(cell, label.column, "but the loss gamma is for amounts above 0. Pass --loss tweedie.");
    } else if (value < 0 && (label.objective.deviance_power() || loss == Loss::Listwise)) {
      refuse_cell(cell, label.column, "but the model's loss is for amounts that are not negative. Fix the cell.");
    }
    return scaled(scaling, value);
  });
}

std::string_view class_key(const Cell& cell, const Label& label, std::string& scratch) {
  if (label.type == LabelType::Integer || label.type == LabelType::Real) {
    const NumberText number = parse_number(cell.text, cell.typed);
    const bool truth = label.format.booleans && parse_boolean(cell.text).has_value();
    // Long whole numbers would lose digits on their way through a double.
    if (truth || (readable(number.readings) && (!number.like_id || cell.text[0] == '0'))) {
      return scratch = number_key(read_number(cell, label.column, label.format));
    }
  }
  return read_key(cell, label.type == LabelType::Boolean, label.keeps_zeros, scratch);
}

Tensor encode_classes(const data::Chunk& chunk, const Label& label, const KnownValues& classes) {
  std::string scratch;
  return encode_scalars<int32_t>(chunk, label.column, [&](const Cell& cell) {
    const std::string_view key = class_key(cell, label, scratch);
    const std::optional<int32_t> index = read_position(cell, label.column, key, classes);
    // A missing "NA" is not the class "Na".
    if (index && (!is_missing(key) || label.classes[*index] == key)) return *index;
    if (is_missing(cell.text)) refuse_unlabelled(cell, label);
    throw InputError(
        "{}, a label that the training data did not have.{} The classes are {}. Fix the label, or remove the row.",
        holds(cell.place(), label.column, cell.text), did_you_mean(cell.text, label.classes),
        quote_list(label.classes));
  });
}

Tensor encode_weights(const data::Chunk& chunk, const Weight& weight) {
  if (!Column::is_in(chunk, weight.column)) {
    Tensor ones(DType::Float32, {chunk.rows()});
    std::ranges::fill(ones.values<float>(), 1.0F);
    return ones;
  }
  return encode_scalars<float>(chunk, weight.column, [&](const Cell& cell) {
    const double value = read_number(cell, weight.column, weight.format);
    if (std::isnan(value) || value < 0 || value > kLargestWeight) {
      throw InputError("{}, but a weight must be a number from 0 to {:g}. Fix the cell.",
                       holds(cell.place(), weight.column, cell.text), kLargestWeight);
    }
    return static_cast<float>(value);
  });
}

Tensor encode_groups(const data::Chunk& chunk, const std::string& column) {
  std::string scratch;
  return encode_scalars<int64_t>(chunk, column, [&](const Cell& cell) {
    if (cell.text.empty()) refuse_cell(cell, column, "but every row needs a group. Fill in or remove the row.");
    return static_cast<int64_t>(named_stream(0, read_key(cell, /*booleans=*/false, /*keeps_zeros=*/true, scratch)));
  });
}

}  // namespace

struct Encoder::Tables {
  Preprocessing preprocessing;
  Layout layout;
  std::vector<Plan> features;
  /// Of each label.
  std::vector<KnownValues> classes;
  std::vector<SequenceReader> sequences;

  /// The features' tensors, once `fill(index, target)` has been called for each.
  template <typename Fill>
  TensorMap feature_tensors(const data::Chunk& chunk, int64_t rows, ColumnCounts& met, const Fill& fill) const {
    const Tensor values(DType::Float32, {rows, std::ssize(layout.values)});
    const Tensor bins(DType::Float32, {rows, std::ssize(layout.bins)});
    const Tensor ids(DType::Int32, {rows, std::ssize(layout.ids)});
    TensorMap tensors = {{"values", values}, {"bins", bins}, {"ids", ids}};
    std::erase_if(tensors, [](const auto& entry) { return entry.second.shape()[1] == 0; });
    met.assign(features.size(), {.rows = rows});
    for (size_t i = 0; i < features.size(); ++i) {
      const Plan& plan = features[i];
      const Feature& feature = preprocessing.features[i];
      Target target{chunk,
                    feature.column,
                    feature.expectation,
                    met[i],
                    strip<float>(values, plan.value),
                    strip<float>(bins, plan.bin),
                    strip<int32_t>(ids, plan.id)};
      if (plan.bag) {
        const Tensor own(DType::Int32, {rows, layout.bags[*plan.bag].length});
        tensors[bag_tensor(*plan.bag)] = own;
        target.ids = strip<int32_t>(own, 0);
      }
      if (plan.keyed) {
        const Tensor own(DType::Int64, {rows, layout.keys[*plan.keyed].length});
        tensors[key_tensor(*plan.keyed)] = own;
        target.keys = strip<int64_t>(own, 0);
      }
      fill(i, target);
    }
    return tensors;
  }

  void add_labels(const data::Chunk& chunk, TensorMap& tensors) const {
    if (preprocessing.weight) tensors["weight"] = encode_weights(chunk, *preprocessing.weight);
    if (preprocessing.label.column.empty() || std::ranges::any_of(preprocessing.raw, &Raw::is_label)) return;
    for (size_t i = 0; const Label* label : preprocessing.labels()) {
      tensors[of_label(i, "label")] =
          label->task == Task::Regression ? encode_amounts(chunk, *label) : encode_classes(chunk, *label, classes[i]);
      ++i;
    }
    if (const std::string& group = preprocessing.label.objective.group; !group.empty()) {
      tensors[kGroup] = encode_groups(chunk, group);
    }
  }
};

Encoder::Encoder(Preprocessing preprocessing) {
  auto tables = std::make_shared<Tables>(std::move(preprocessing));
  Layout& layout = tables->layout;
  for (const Feature& feature : tables->preprocessing.features) {
    Plan& plan = tables->features.emplace_back(layout.values.size(), layout.bins.size(), layout.ids.size());
    const size_t bags = layout.bags.size();
    const size_t keyed = layout.keys.size();
    layout.add(feature);
    if (layout.keys.size() > keyed) plan.keyed = keyed;
    if (layout.bags.size() > bags) plan.bag = bags;
    plan.encode = feature.how->encoder();
  }
  for (const Label* label : tables->preprocessing.labels()) {
    tables->classes.emplace_back(label->classes, label->keeps_zeros);
  }
  for (const Raw& raw : tables->preprocessing.raw) {
    if (!raw.dimension.empty()) tables->sequences.emplace_back(raw, tables->preprocessing.tokenizer);
  }
  tables_ = std::move(tables);
}

const Preprocessing& Encoder::preprocessing() const { return tables_->preprocessing; }

TensorMap Encoder::encode(const data::Chunk& chunk, bool with_label, ColumnCounts* counts) const {
  const Preprocessing& fitted = tables_->preprocessing;
  ColumnCounts met;
  TensorMap tensors = tables_->feature_tensors(
      chunk, chunk.rows(), met, [&](size_t index, const Target& target) { tables_->features[index].encode(target); });
  for (const Raw& raw : fitted.raw) {
    if (raw.dimension.empty() && (with_label || !raw.is_label())) tensors[raw.input] = read_raw(chunk, raw);
  }
  for (const SequenceReader& reader : tables_->sequences) {
    if (with_label || !reader.raw().is_label()) reader.read(chunk, tensors);
  }
  if (with_label) tables_->add_labels(chunk, tensors);
  if (counts != nullptr) add_counts(*counts, met);
  return tensors;
}

TensorMap Encoder::typical_rows(int64_t count) const {
  ColumnCounts met;
  std::vector<double> draws(count);
  for (int64_t row = 0; row < count; ++row) draws[row] = (static_cast<double>(row) + 0.5) / static_cast<double>(count);
  return tables_->feature_tensors({}, count, met, [&](size_t index, const Target& target) {
    for (int64_t i = count - 1; i > 0; --i) std::swap(draws[i], draws[random_below(index, i, i + 1)]);
    const Feature& feature = preprocessing().features[index];
    if (feature.distribution) feature.how->encode_typical(*feature.distribution, draws, target);
  });
}

void Encoder::encode_in_runs(const data::Chunk& chunk, bool with_label, const Take& take, const Skip& skip,
                             ColumnCounts* counts) const {
  std::optional<TensorMap> rows;
  try {
    if (chunk.rows() == 1 || chunk.rows() * width() <= kMostElementsInRun) rows = encode(chunk, with_label, counts);
  } catch (const InputError& error) {
    if (!skip) throw;
    if (chunk.rows() == 1) skip(error.what());
  }
  if (rows) {
    take(chunk, *rows);
  } else if (const int64_t half = chunk.rows() / 2; half > 0) {
    encode_in_runs(chunk.slice(0, half), with_label, take, skip, counts);
    encode_in_runs(chunk.slice(half, chunk.rows() - half), with_label, take, skip, counts);
  }
}

int64_t Encoder::width() const {
  const Layout& layout = tables_->layout;
  int64_t total = std::ssize(layout.values) + std::ssize(layout.bins) + std::ssize(layout.ids);
  for (const Layout::Bag& bag : layout.bags) total += bag.length;
  for (const Layout::Keyed& keyed : layout.keys) total += int64_t{2} * keyed.length;
  for (const Raw& raw : preprocessing().raw) total += element_count(raw.shape);
  return total;
}

}  // namespace bivy::features
