#include "features/encoder.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "base/text.h"
#include "features/raw.h"
#include "features/read_cell.h"
#include "features/spelling.h"
#include "features/text_map.h"
#include "features/verdict.h"

namespace bivy::features {
namespace {

constexpr double kLargestWeight = 1e18;
constexpr int64_t kMostElementsInRun = int64_t{1} << 23;

/// A feature's first position in each tensor, and its ids.
struct Plan {
  size_t value = 0;
  size_t bin = 0;
  size_t id = 0;
  TextMap<int32_t> vocabulary;
  absl::flat_hash_map<double, int32_t> frequent;
};

/// Some adjacent columns of a row-major tensor.
template <typename T>
struct Strip {
  T* row(int64_t index) const { return start + index * stride; }

  T* start;
  int64_t stride;
};

template <typename T>
Strip<T> strip(const Tensor& tensor, size_t first) {
  return tensor.size() == 0 ? Strip<T>{} : Strip<T>{tensor.values<T>().data() + first, tensor.shape()[1]};
}

/// The part of the tensors that one feature fills.
struct Target {
  const data::Chunk& chunk;
  const std::string& column;
  const Plan& plan;
  Strip<float> values;
  Strip<float> bins;
  Strip<int32_t> ids;

  Column cells() const { return column_shaped(chunk, column, Column::Shape::Scalars); }
};

/// How many of the sorted `points` are at most x. Without branches, since real data would mispredict each one.
size_t count_up_to(std::span<const double> points, double x) {
  size_t first = 0;
  for (size_t size = points.size(); size > 1; size -= size / 2) first += points[first + size / 2] <= x ? size / 2 : 0;
  return first + (points[first] <= x ? 1 : 0);
}

/// Where x lies among the sorted `points`, from 0 to the last index. In a run of equal points it lies in the middle.
double position(std::span<const double> points, double x) {
  const size_t above = count_up_to(points, x);
  if (above == 0) return 0;
  const size_t last = above - 1;
  if (last > 0 && points[last - 1] == x) {
    return static_cast<double>(std::ranges::lower_bound(points, x) - points.begin() + last) / 2;
  }
  if (above == points.size()) return static_cast<double>(last);
  return static_cast<double>(last) + (x - points[last]) / (points[above] - points[last]);
}

float scaled(const Scaling& scaling, double x) {
  if (scaling.method == Scale::Quantile) {
    return static_cast<float>(position(scaling.quantiles, x) / static_cast<double>(scaling.quantiles.size() - 1));
  }
  const double limit = scaling.method == Scale::None ? kLargestUnscaled : kLargestScaled;
  return static_cast<float>(std::clamp((x - scaling.center) / scaling.spread, -limit, limit));
}

/// A number or a date, as a row holds it.
struct Placed {
  float value;
  float flag;
  float bin;
};

Placed placed(const Continuous& how, double value) {
  const double filled = std::isnan(value) ? how.fill : value;
  return {scaled(how.scaling, filled), std::isnan(value) ? 1.F : 0.F,
          how.edges.empty() ? 0 : static_cast<float>(position(how.edges, filled))};
}

inline void put(const Continuous& how, const Placed& number, int64_t row, const Target& target) {
  target.values.row(row)[0] = number.value;
  if (how.flag) target.values.row(row)[1] = number.flag;
  if (!how.edges.empty()) *target.bins.row(row) = number.bin;
}

void encode_feature(const NumberFeature& number, const Target& target) {
  const auto& frequent = target.plan.frequent;
  target.cells().map_cells(
      [&](const Cell& cell) {
        const double value = read_number(cell, target.column, number.format);
        const auto id = frequent.find(value);
        return std::pair(placed(number.continuous, value), id == frequent.end() ? 0 : id->second);
      },
      [&](int64_t row, const std::pair<Placed, int32_t>& encoded) {
        put(number.continuous, encoded.first, row, target);
        if (!number.frequent.empty()) *target.ids.row(row) = encoded.second;
      });
}

void encode_feature(const DateFeature& date, const Target& target) {
  using Ids = std::array<int32_t, 4>;
  target.cells().map_cells(
      [&](const Cell& cell) {
        const double seconds = read_date(cell, target.column, date.order);
        if (std::isnan(seconds)) return std::pair(placed(date.continuous, seconds), Ids{});
        const CivilTime time = civil_time(seconds);
        return std::pair(placed(date.continuous, seconds), Ids{time.month, time.day, time.weekday, time.hour + 1});
      },
      [&](int64_t row, const std::pair<Placed, Ids>& encoded) {
        put(date.continuous, encoded.first, row, target);
        std::ranges::transform(date.calendar, target.ids.row(row),
                               [&](CalendarPart part) { return encoded.second[static_cast<size_t>(part)]; });
      });
}

int32_t id_of(std::string_view key, const CategoryFeature& category, const Plan& plan) {
  if (const int32_t* id = plan.vocabulary.find(key)) return *id;
  if (is_missing(key)) return CategoryFeature::kMissingId;
  if (category.buckets == 0) return CategoryFeature::kRareId;
  return category.size() - category.buckets +
         static_cast<int32_t>(murmur3(key) % static_cast<uint32_t>(category.buckets));
}

void encode_feature(const CategoryFeature& category, const Target& target) {
  std::string scratch;
  target.cells().map_cells(
      [&](const Cell& cell) {
        target.plan.vocabulary.prefetch(cell.ahead);
        return id_of(read_key(cell, category.booleans, scratch), category, target.plan);
      },
      [&](int64_t row, int32_t id) {
        if (category.one_hot) {
          target.values.row(row)[id] = 1;
        } else {
          *target.ids.row(row) = id;
        }
      });
}

void encode_feature(const VectorFeature& vector, const Target& target) {
  const Continuous& how = vector.continuous;
  const Column column = column_shaped(target.chunk, target.column, Column::Shape::Lists);
  column.for_each_list([&](const Cell& cell, std::span<const double> list) {
    float* out = target.values.row(cell.row);
    if (list.empty()) {
      std::fill_n(out, vector.length, scaled(how.scaling, how.fill));
      if (how.flag) out[vector.length] = 1;
    } else if (std::ssize(list) == vector.length) {
      std::ranges::transform(list, out, [&](double x) { return scaled(how.scaling, in_range(x) ? x : how.fill); });
    } else {
      throw InputError("{}: column {} holds a list of length {}, but the model was trained on {}. Fix the row.",
                       cell.place(), quote(target.column), list.size(), vector.length);
    }
  });
}

void encode_feature(const BagFeature& /*has_its_own_tensor*/, const Target& /*target*/) {}

Tensor encode_bag(const data::Chunk& chunk, const Layout::Bag& bag) {
  const Column column(chunk, bag.column);
  if (column.shape() == Column::Shape::Unsupported) {
    throw InputError("{}: column {} has the type {}, but a bag is text or a list. Convert the column.", chunk.file,
                     quote(bag.column), quote(column.type_name()));
  }
  const bool has_text_for_lists = bag.how.of_lists && column.shape() == Column::Shape::Scalars;
  Tensor ids(DType::Int32, {chunk.rows(), bag.how.length});
  column.for_each_bag(!bag.how.of_lists, [&](const Cell& cell, std::span<const std::string> items) {
    if (has_text_for_lists && !items.empty() && items[0].starts_with('[') && items[0].ends_with(']')) {
      throw InputError("{} as text, but the model was trained on lists. Give the rows as Parquet or JSON Lines.",
                       holds(cell.place(), bag.column, items[0]));
    }
    std::ranges::transform(
        items.first(std::min<size_t>(items.size(), bag.how.length)), strip<int32_t>(ids, 0).row(cell.row),
        [&](const std::string& item) { return 1 + (murmur3(item) % static_cast<uint32_t>(bag.how.buckets)); });
  });
  return ids;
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
  return encode_scalars<float>(chunk, label.column, [&](const Cell& cell) {
    const double value = read_number(cell, label.column, label.format);
    if (std::isnan(value)) refuse_unlabelled(cell, label);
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
  return read_key(cell, label.type == LabelType::Boolean, scratch);
}

Tensor encode_classes(const data::Chunk& chunk, const Label& label, const Plan& plan) {
  std::string scratch;
  return encode_scalars<int32_t>(chunk, label.column, [&](const Cell& cell) {
    if (const int32_t* index = plan.vocabulary.find(class_key(cell, label, scratch))) return *index;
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

void number_from(int32_t id, const std::vector<double>& values, absl::flat_hash_map<double, int32_t>& ids) {
  for (const double value : values) ids.emplace(value, id++);
}

void number_from(int32_t id, const std::vector<std::string>& values, TextMap<int32_t>& ids) {
  for (const std::string& value : values) {
    if (const auto [own, is_new] = ids.emplace(value); is_new) own = id;
    ++id;
  }
}

}  // namespace

struct Encoder::Tables {
  Preprocessing preprocessing;
  Layout layout;
  std::vector<Plan> features;
  Plan label;
};

Encoder::Encoder(Preprocessing preprocessing) {
  auto tables = std::make_shared<Tables>(std::move(preprocessing));
  Layout& layout = tables->layout;
  for (const Feature& feature : tables->preprocessing.features) {
    Plan& plan = tables->features.emplace_back(layout.values.size(), layout.bins.size(), layout.ids.size());
    layout.add(feature);
    if (const auto* number = std::get_if<NumberFeature>(&feature.how)) number_from(1, number->frequent, plan.frequent);
    if (const auto* category = std::get_if<CategoryFeature>(&feature.how)) {
      number_from(CategoryFeature::kFirstValueId, category->vocabulary, plan.vocabulary);
    }
  }
  number_from(0, tables->preprocessing.label.classes, tables->label.vocabulary);
  tables_ = std::move(tables);
}

const Preprocessing& Encoder::preprocessing() const { return tables_->preprocessing; }

TensorMap Encoder::encode(const data::Chunk& chunk, bool with_label) const {
  const auto& [fitted, layout, plans, label_plan] = *tables_;
  const Tensor values(DType::Float32, {chunk.rows(), std::ssize(layout.values)});
  const Tensor bins(DType::Float32, {chunk.rows(), std::ssize(layout.bins)});
  const Tensor ids(DType::Int32, {chunk.rows(), std::ssize(layout.ids)});
  for (size_t i = 0; i < plans.size(); ++i) {
    const Plan& plan = plans[i];
    const Target target{chunk,
                        fitted.features[i].column,
                        plan,
                        strip<float>(values, plan.value),
                        strip<float>(bins, plan.bin),
                        strip<int32_t>(ids, plan.id)};
    std::visit([&](const auto& how) { encode_feature(how, target); }, fitted.features[i].how);
  }

  TensorMap tensors = {{"values", values}, {"bins", bins}, {"ids", ids}};
  std::erase_if(tensors, [](const auto& entry) { return entry.second.shape()[1] == 0; });
  for (size_t i = 0; i < layout.bags.size(); ++i) tensors[bag_tensor(i)] = encode_bag(chunk, layout.bags[i]);
  for (const Raw& raw : fitted.raw) {
    if (with_label || !raw.is_label()) tensors[raw.input] = read_raw(chunk, raw);
  }
  if (!with_label || tensors.contains("label")) return tensors;
  const Label& label = fitted.label;
  tensors["label"] =
      label.task == Task::Regression ? encode_amounts(chunk, label) : encode_classes(chunk, label, label_plan);
  if (fitted.weight) tensors["weight"] = encode_weights(chunk, *fitted.weight);
  return tensors;
}

void Encoder::encode_in_runs(const data::Chunk& chunk, bool with_label, const Take& take, const Skip& skip) const {
  std::optional<TensorMap> rows;
  try {
    if (chunk.rows() == 1 || chunk.rows() * width() <= kMostElementsInRun) rows = encode(chunk, with_label);
  } catch (const InputError& error) {
    if (!skip) throw;
    if (chunk.rows() == 1) skip(error.what());
  }
  if (rows) {
    take(chunk, *rows);
  } else if (const int64_t half = chunk.rows() / 2; half > 0) {
    encode_in_runs(chunk.slice(0, half), with_label, take, skip);
    encode_in_runs(chunk.slice(half, chunk.rows() - half), with_label, take, skip);
  }
}

int64_t Encoder::width() const {
  const Layout& layout = tables_->layout;
  int64_t total = std::ssize(layout.values) + std::ssize(layout.bins) + std::ssize(layout.ids);
  for (const Layout::Bag& bag : layout.bags) total += bag.how.length;
  for (const Raw& raw : preprocessing().raw) total += element_count(raw.shape);
  return total;
}

}  // namespace bivy::features
