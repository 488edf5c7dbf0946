#include "features/raw.h"

#include <arrow/array/array_binary.h>
#include <arrow/array/array_nested.h>
#include <arrow/array/array_primitive.h>
#include <arrow/compute/cast.h>
#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <limits>

#include "base/text.h"
#include "data/table/image.h"
#include "features/column.h"
#include "features/spelling.h"
#include "features/verdict.h"
#include "features/written_list.h"

namespace bivy::features {
namespace {

using ArrayPointer = std::shared_ptr<arrow::Array>;

template <typename Visit>
auto with_lists(const arrow::Array& array, const Visit& visit) {
  if (array.type_id() == arrow::Type::LIST) return visit(static_cast<const arrow::ListArray&>(array));
  if (array.type_id() == arrow::Type::LARGE_LIST) return visit(static_cast<const arrow::LargeListArray&>(array));
  return visit(static_cast<const arrow::FixedSizeListArray&>(array));
}

Extents first_shape(ArrayPointer array) {
  Extents shape;
  while (arrow::is_list(array->type_id()) && array->length() > 0) {
    array = with_lists(*array, [](const auto& lists) { return lists.value_slice(0); });
    shape.push_back(array->length());
  }
  return shape;
}

Extents without_ones(Extents shape) {
  std::erase(shape, 1);
  return shape;
}

template <typename To, typename From>
bool fits(From number) {
  if constexpr (std::is_same_v<To, float>) {
    if constexpr (std::is_same_v<From, float>) return !std::isnan(number);
    const auto real = static_cast<double>(number);
    return std::isinf(real) || std::abs(real) <= std::numeric_limits<float>::max();
  } else if constexpr (std::is_same_v<To, bool>) {
    return number == 0 || number == 1;
  } else if constexpr (std::is_integral_v<From>) {
    return std::in_range<To>(number);
  } else {
    constexpr auto kLowest = static_cast<From>(std::numeric_limits<To>::lowest());
    return number == std::trunc(number) && number >= kLowest && number < -kLowest;
  }
}

/// It does not stop early, and so can use vectors.
template <typename To, typename From>
bool all_fit(std::span<const From> numbers) {
  unsigned misfit = 0;
  for (const From number : numbers) misfit |= fits<To>(number) ? 0U : 1U;
  return misfit == 0;
}

/// Null unless it holds bytes, alone or as the `bytes` of a struct, which is how Hugging Face's data sets have images.
ArrayPointer image_files(ArrayPointer array) {
  if (array->type_id() == arrow::Type::STRUCT)
    array = static_cast<const arrow::StructArray&>(*array).GetFieldByName("bytes");
  if (!array || (array->type_id() != arrow::Type::BINARY && array->type_id() != arrow::Type::LARGE_BINARY))
    return nullptr;
  return arrow::compute::Cast(*array, arrow::binary()).ValueOr(nullptr);
}

class RawReader {
 public:
  RawReader(const data::Chunk& chunk, const Raw& raw) : chunk_(chunk), raw_(raw), width_(element_count(raw.shape)) {}

  Tensor read() {
    const Column column(chunk_, raw_.column);
    Extents shape = raw_.shape;
    shape.insert(shape.begin(), chunk_.rows());
    tensor_ = Tensor(raw_.dtype, shape);
    if (const auto image = data::ImageShape::of(raw_.shape); image && raw_.dtype == DType::Float32) {
      if (const ArrayPointer files = image_files(column.array()))
        return read_images(static_cast<const arrow::BinaryArray&>(*files), *image);
    }
    const bool takes_lists = width_ > 1 || !raw_.dimension.empty();
    if (takes_lists && column.array()->type_id() == arrow::Type::STRING) return read_written_lists(column);
    const ArrayPointer numbers = flattened(column.array());
    const arrow::Type::type type = numbers->type_id();
    if (type == arrow::Type::FLOAT) {
      read_numbers<arrow::FloatType>(numbers);
    } else if (type == arrow::Type::UINT64) {
      read_numbers<arrow::UInt64Type>(numbers);
    } else if (arrow::is_integer(type) || type == arrow::Type::BOOL) {
      read_numbers<arrow::Int64Type>(numbers);
    } else if (arrow::is_floating(type) || arrow::is_decimal(type) || type == arrow::Type::NA) {
      read_numbers<arrow::DoubleType>(numbers);
    } else if (column.shape() == Column::Shape::Scalars) {
      column.for_each_cell([&](const Cell& cell) { read_text(cell.text, cell.row); });
    } else {
      throw InputError("{}: column {} has the type {}, but the model takes numbers. Convert the column.", chunk_.file,
                       quote(raw_.column), quote(column.type_name()));
    }
    return tensor_;
  }

 private:
  Tensor read_images(const arrow::BinaryArray& files, const data::ImageShape& shape) const {
    if (raw_.white == 0) {
      throw InputError(
          "{}: column {} holds image files, but the model was trained on arrays that ran neither from 0 to 1 nor from "
          "0 to 255. Give arrays that are scaled as those were, or train with image.mean and image.std.",
          chunk_.file, quote(raw_.column));
    }
    for (int64_t row = 0; row < files.length(); ++row) {
      const std::span<float> pixels = tensor_.slice_rows(row, 1).values<float>();
      try {
        data::decode_image(files.IsNull(row) ? "" : files.GetView(row), shape, raw_.white, pixels);
      } catch (const InputError& error) {
        throw InputError("{}: {}", chunk_.place(row), error.what());
      }
    }
    return tensor_;
  }

  [[noreturn]] void refuse_shape(int64_t row, const std::string& found) const {
    throw InputError("{}: column {} holds {}, but the model takes {} for each row. Give it rows of that shape.",
                     chunk_.place(row), quote(raw_.column), found, to_string(raw_.shape));
  }

  [[noreturn]] void refuse(int64_t position, std::string_view text, std::string_view why) const {
    throw InputError("{}, {}", holds(chunk_.place(position / width_), raw_.column, text), why);
  }

  [[noreturn]] void refuse_missing(int64_t position) const {
    throw InputError("{}: column {} has a missing value, and the model takes the column as it is. Fill it in{}.",
                     chunk_.place(position / width_), quote(raw_.column),
                     raw_.is_label() ? ", or remove the row" : ", or " + preprocess());
  }

  std::string preprocess() const { return fmt::format("have it preprocessed with inputs.{}", raw_.input); }

  ArrayPointer flattened(ArrayPointer array) const {
    const Extents shape = first_shape(array);
    const Extents axes = without_ones(shape);
    if (axes != without_ones(raw_.shape) && axes != Extents{width_}) {
      if (array->IsNull(0)) refuse_missing(0);
      refuse_shape(0, shape.empty() ? "a single value" : "lists of " + to_string(shape));
    }
    for (const int64_t length : shape) {
      const int64_t per_row = array->length() / chunk_.rows();
      array = with_lists(*array, [&](const auto& lists) {
        for (int64_t i = 0; i < lists.length(); ++i) {
          if (lists.IsNull(i)) refuse_missing(i / per_row * width_);
          if (lists.value_length(i) != length)
            refuse_shape(i / per_row, fmt::format("a list of {}", lists.value_length(i)));
        }
        return lists.values()->Slice(lists.value_offset(0), lists.length() * length);
      });
    }
    return array;
  }

  template <typename To, typename From>
  void put(std::span<To> values, int64_t position, From number) const {
    if (!fits<To>(number)) {
      if (std::isnan(static_cast<double>(number))) refuse_missing(position);
      refuse(position, fmt::to_string(number),
             fmt::format("but the model takes {}. Convert the column.", name_of(raw_.dtype)));
    }
    values[position] = static_cast<To>(number);
  }

  template <typename ArrowType>
  void read_numbers(const ArrayPointer& given) {
    const auto cast = arrow::compute::Cast(*given, arrow::TypeTraits<ArrowType>::type_singleton(),
                                           arrow::compute::CastOptions::Unsafe());
    BIVY_CHECK(cast.ok());
    const auto& numbers = static_cast<const arrow::NumericArray<ArrowType>&>(**cast);
    for (int64_t i = 0; numbers.null_count() > 0 && i < numbers.length(); ++i) {
      if (numbers.IsNull(i)) refuse_missing(i);
    }
    with_type(raw_.dtype, [&]<typename To>(To) {
      const std::span<To> values = tensor_.values<To>();
      const std::span all(numbers.raw_values(), numbers.length());
      if (all_fit<To>(all)) {
        std::ranges::copy(all, values.begin());
      } else {
        for (int64_t i = 0; i < numbers.length(); ++i) put(values, i, all[i]);
      }
    });
  }

  Tensor read_written_lists(const Column& column) const {
    WrittenList list;
    column.for_each_cell([&](const Cell& cell) {
      if (is_missing(cell.text)) refuse_missing(cell.row * width_);
      if (!list.parse(cell.text) || list.has_text || list.is_shortened) refuse_shape(cell.row, "a single value");
      if (std::ssize(list.items) != width_) refuse_shape(cell.row, fmt::format("a list of {}", list.items.size()));
      for (int64_t i = 0; i < width_; ++i) read_text(list.items[i], (cell.row * width_) + i);
    });
    return tensor_;
  }

  void read_text(std::string_view text, int64_t position) const {
    if (is_missing(text)) refuse_missing(position);
    const auto read_as = [&]<typename From>(From number) {
      const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
      if (error != std::errc() || end != text.end()) return false;
      with_type(raw_.dtype, [&]<typename To>(To) { put(tensor_.values<To>(), position, number); });
      return true;
    };
    if (read_as(int64_t{}) || read_as(double{})) return;
    const std::optional<bool> truth = parse_boolean(text);
    if (!truth || text.size() < 4) {
      refuse(position, text,
             fmt::format("not a plain number. Fix the cell{}.", raw_.is_label() ? "" : ", or " + preprocess()));
    }
    with_type(raw_.dtype, [&]<typename To>(To) { put(tensor_.values<To>(), position, int64_t{*truth ? 1 : 0}); });
  }

  const data::Chunk& chunk_;
  const Raw& raw_;
  int64_t width_;
  Tensor tensor_;
};

int64_t values_per_channel_run(const data::ImageShape& shape) {
  return shape.channels_last ? 1 : shape.height * shape.width;
}

float normalised(float value, const Raw& raw, size_t channel) {
  return static_cast<float>((value - raw.mean[channel]) / raw.deviation[channel]);
}

}  // namespace

Tensor read_raw(const data::Chunk& chunk, const Raw& raw) {
  Tensor rows = RawReader(chunk, raw).read();
  const std::optional<data::ImageShape> shape = data::ImageShape::of(raw.shape);
  if (raw.mean.empty() || !shape || raw.dtype != DType::Float32) return rows;
  const size_t run = values_per_channel_run(*shape);
  for (size_t i = 0; float& value : rows.values<float>()) {
    value = normalised(value, raw, i++ / run % raw.mean.size());
  }
  return rows;
}

bool holds_image_files(const data::Chunk& chunk, const std::string& column) {
  return image_files(Column(chunk, column).array()) != nullptr;
}

data::Palettes palettes_of(const data::Chunk& chunk, std::span<const Raw> inputs) {
  data::Palettes palettes;
  for (const Raw& raw : inputs) {
    const std::optional<data::ImageShape> shape = data::ImageShape::of(raw.shape);
    if (!shape || raw.dtype != DType::Float32 || !holds_image_files(chunk, raw.column)) continue;
    data::Palette& palette = palettes[raw.input];
    palette.run = values_per_channel_run(*shape);
    for (int64_t channel = 0; channel < shape->channels; ++channel) {
      for (int level = 0; float& value : palette.channels.emplace_back()) {
        value = data::pixel_value(static_cast<float>(level++), raw.white);
        if (!raw.mean.empty()) value = normalised(value, raw, channel % raw.mean.size());
      }
    }
  }
  return palettes;
}

Extents first_row_shape(const data::Chunk& chunk, const std::string& column) {
  return first_shape(Column(chunk, column).array());
}

}  // namespace bivy::features
