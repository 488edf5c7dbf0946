#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/tensor.h"
#include "features/readings.h"
#include "features/settings.h"

// Fitted preprocessing, as plain data. `fit` (features/fit.h) makes it, and an Encoder (features/encoder.h) applies it.
namespace bivy::features {

/// How a column writes its numbers.
struct NumberFormat {
  /// Unset when the training data did not show it. Then "1.234" has a decimal point, and "1,234" is refused.
  std::optional<Decimal> decimal;
  /// What may stand beside the digits, such as "$", "%" or "kg".
  std::string unit;
  /// The column held only 0 and 1, so false and true are read as those.
  bool booleans = false;
  /// Unset when the user has not said. Then plain numbers are refused if they look like fractions.
  std::optional<PlainNumber> plain_number;

  /// Takes those of the settings that say how to read numbers.
  void follow(const ColumnSettings& given);
};

/// What a column was like in training, by which features/mismatch.h knows one that is plainly something else.
struct Expectation {
  /// It was seldom missing.
  bool is_filled = false;
  /// It is a category whose values are few, and are not ids.
  bool is_closed = false;
  /// A number is far out if it lies beyond these, or is not 0 and is nearer to 0 than `smallest`.
  double lowest = 0;
  double highest = 0;
  double smallest = 0;
  Mismatch mismatch = Mismatch::Stop;
};

/// How a column's values were spread in training. It is for noticing drift, and for what a typical row is.
struct Distribution {
  int64_t rows = 0;
  /// The share of them in which it was missing. The other shares are of the rest.
  double missing = 0;
  /// For numbers and dates: the share that were 0, and evenly spaced quantiles of the others.
  double zeros = 0;
  std::vector<double> quantiles;
  /// For a category: the shares of the first values of its vocabulary, and how many new values to expect.
  std::vector<double> shares;
  double unseen = 0;
};

class ColumnTransform;

struct Feature {
  Kind kind() const;
  /// Null unless it is of that kind.
  template <typename Transform>
  const Transform* as() const {
    return dynamic_cast<const Transform*>(how.get());
  }

  std::string column;
  std::shared_ptr<const ColumnTransform> how;
  /// Models of format 1 have neither.
  std::optional<Expectation> expectation;
  std::optional<Distribution> distribution;
};

enum class Task : uint8_t { Binary, Multiclass, Regression };
inline constexpr std::array<std::string_view, 3> kTaskNames = {"binary", "multiclass", "regression"};
constexpr std::string_view name_of(Task task) { return kTaskNames.at(static_cast<size_t>(task)); }

/// What to write predictions as. Classes of an Integer label fit int64, and a Boolean's are "false" and "true".
enum class LabelType : uint8_t { Text, Integer, Real, Boolean };

struct Label {
  std::string column;
  Task task = Task::Regression;
  LabelType type = LabelType::Real;
  NumberFormat format;
  /// Sorted, by value when they are numbers. Empty for regression.
  std::vector<std::string> classes;
  /// These three are of the rows that are trained on. For regression, "label" holds (y - mean) / scale.
  std::vector<int64_t> counts;
  double mean = 0;
  double scale = 1;
  /// As a category's.
  bool keeps_zeros = false;
  Objective objective;
  /// An amount that was never below 0 in training is never predicted to be.
  bool is_never_negative = false;
  /// With two classes, the second is predicted from this probability up. Without it, the likelier is.
  std::optional<double> threshold;
};

/// The name that a tensor has for one of a model's labels: `name` itself for the first, and then "2/name" and so on.
inline std::string of_label(size_t index, std::string_view name) {
  return index == 0 ? std::string(name) : std::to_string(index + 1) + "/" + std::string(name);
}

struct Weight {
  std::string column;
  NumberFormat format;
};

/// A column that one input of a user's network takes as it is.
struct Raw {
  bool is_label() const { return input == "label" || input.starts_with("label/"); }

  std::string column;
  std::string input;
  DType dtype = DType::Float32;
  /// Of one row.
  Extents shape;
  /// For each channel of an image: what is taken from its values, and what they are then divided by. Empty for neither.
  std::vector<double> mean;
  std::vector<double> deviation;
  /// What a white pixel of an image file becomes, before those. 0 if the model was trained on arrays of another kind.
  double white = 1;
  /// If rows differ in length: the graph's name for it. `shape` then begins with the greatest, which `padding` fills.
  std::string dimension;
  double padding = 0;
  /// The column is text, and a row is its tokens. A pair has a second column.
  bool is_text = false;
  std::string second_column;
};

/// The Int32 tensor that has each row's own length.
inline std::string lengths_tensor(std::string_view dimension) { return "lengths/" + std::string(dimension); }

/// What each position of the encoded tensors holds.
struct Layout {
  enum class ValueRole : uint8_t { Number, Flag, OneHot, VectorElement };
  enum class IdRole : uint8_t { Category, Calendar, FrequentValue };
  struct Value {
    std::string column;
    ValueRole role;
  };
  struct Bin {
    std::string column;
    /// Positions lie in [0, count].
    int32_t count;
  };
  struct Id {
    std::string column;
    IdRole role;
    /// Ids lie in [0, size).
    int32_t size;
  };
  struct Bag {
    std::string column;
    /// Ids lie in [0, buckets], and 0 is none.
    int32_t buckets;
    int32_t length;
  };
  /// A column for a keyed table. Its keys are int64, and 0 is none.
  struct Keyed {
    std::string column;
    /// 1, unless it is a bag.
    int32_t length;
    bool is_bag;
    /// How many of `ids`, or for a bag of `bags`, come before it.
    size_t place;
  };

  /// Gives the feature the next positions of each tensor.
  void add(const Feature& feature);
  /// Where a number column's own value is among `values`.
  int64_t value_of(const std::string& column) const;
  /// How many floats a network gets from all this: the values, and a one-hot code of each id but frequent values'.
  int64_t width() const;

  std::vector<Value> values;
  std::vector<Bin> bins;
  std::vector<Id> ids;
  /// Each has a tensor of its own.
  std::vector<Bag> bags;
  std::vector<Keyed> keys;
};

inline std::string bag_tensor(size_t index) { return "bag" + std::to_string(index); }
inline std::string key_tensor(size_t index) { return "keys" + std::to_string(index); }

struct Preprocessing {
  /// Versioned, and kept in models for good.
  Json to_json() const;
  /// Throws InputError for a damaged form or a newer version.
  static Preprocessing from_json(const Json& json);

  Layout layout() const;
  /// `label`, and then the extra ones.
  std::vector<const Label*> labels() const;
  std::vector<Label*> labels();
  /// Those of the labels, or of a network's own targets. A loss may need none.
  std::vector<std::string> label_columns() const;

  /// The columns to read from a table that has `available`: the features, and with `with_label` the label and, if it
  /// is there, the weight. Throws InputError when one is absent.
  std::vector<std::string> columns(std::span<const std::string> available, bool with_label) const;

  /// Takes the keys of a job's `columns` table that say how to read a column. With `refuses_others`, any other key, and
  /// a column that the model does not use, is an InputError.
  void read_as(const Json& columns, bool refuses_others);

  /// Throws InputError if rows differ in length, which that format of export cannot hold.
  void require_fixed_shapes(std::string_view format) const;

  std::vector<Feature> features;
  Label label;
  std::vector<Label> extra_labels;
  std::optional<Weight> weight;
  /// If the label is among these, `label` holds no more than the name of its column.
  std::vector<Raw> raw;
  /// For those that are text: the contents of a tokenizer.json.
  std::string tokenizer;
};

}  // namespace bivy::features
