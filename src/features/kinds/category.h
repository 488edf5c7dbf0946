#pragma once

#include "features/column_kind.h"

namespace bivy::features {

/// One of a set of values, which each get an id.
struct CategoryFeature final : ColumnTransform {
  static constexpr int32_t kRareId = 0;
  static constexpr int32_t kMissingId = 1;
  static constexpr int32_t kFirstValueId = 2;

  Kind kind() const override { return kCategory; }
  void lay_out(const std::string& column, Layout& layout) const override;
  Encode encoder() const override;
  void save(FormWriter& form) const override;
  void to_onnx(const std::string& column, OnnxColumns& columns) const override;
  std::vector<std::string> treatment() const override;
  std::vector<data::NewColumn> as_columns(const std::string& column, const EncodedColumn& encoded) const override;
  int64_t width() const override { return one_hot ? size() : 0; }
  void expect(const Brief& brief, Expectation& expectation) const override;
  std::string mismatch(const Expectation& expected, int64_t unseen, int64_t telling) const override;
  void measure(const ColumnProfile& column, const Verdict& verdict, Distribution& into) const override;
  void encode_typical(const Distribution& distribution, std::span<const double> draws,
                      const Target& target) const override;
  std::unique_ptr<ColumnWatcher> watcher(const std::string& column) const override;

  /// Writes a row's id, or its one-hot code.
  void put(int32_t id, int64_t row, const Target& target) const;
  /// How many values have ids of their own, and how many ids there are.
  int32_t known() const { return static_cast<int32_t>(vocabulary.size() + concealed.size()); }
  int32_t size() const { return kFirstValueId + known() + buckets; }
  bool hashes() const { return buckets > 0 || !concealed.empty(); }

  /// Value i has id kFirstValueId + i.
  std::vector<std::string> vocabulary;
  /// The murmur3 of further values, which have the next ids. They are too rare for a model to show them.
  std::vector<int64_t> concealed;
  /// When not 0, other values are hashed into this many ids after those, and do not take kRareId.
  int32_t buckets = 0;
  /// Goes into "values" as size() zeros and ones, not into "ids".
  bool one_hot = false;
  /// Every spelling of a boolean is looked up as "true" or "false".
  bool booleans = false;
  /// Some values differ only in their zeros, as "3.1" and "3.10" do, so text is looked up as it is written.
  bool keeps_zeros = false;
  /// The vocabulary has words for missing, such as "None", that may be found in another letter case. They may not where
  /// "Na" is a value and "NA" was a null.
  bool folds_missing = false;
  /// Hashed values are not kept, so these stand in for them when one comes in another letter case or without its
  /// leading zeros: the ASCII characters that training saw, and the length of its values if all were that many digits.
  std::string alphabet;
  int32_t digits = 0;
};

const ColumnKind& category_kind();

/// Chooses the vocabulary and the buckets.
CategoryFeature fit_category(const Brief& brief);

/// `fuller`, with the values that `usual` lacks concealed.
CategoryFeature with_rare_values_concealed(CategoryFeature fuller, const CategoryFeature& usual);

}  // namespace bivy::features
