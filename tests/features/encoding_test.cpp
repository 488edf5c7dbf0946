#include <cmath>

#include "base/random.h"
#include "features/spelling.h"
#include "tables.h"

namespace bivy::features {
namespace {

using Doubles = std::vector<double>;
using Floats = std::vector<float>;
using Ids = std::vector<int32_t>;

TEST(Numbers, AreFilledFlaggedAndScaled) {
  const auto values = [](std::string_view keys) {
    return encode_x(fit_x(text({"1", "1", "", "5", "13"}), keys), text({"13", "NA", "3", "1"})).at("values");
  };
  const auto unit = static_cast<float>(1 / std::sqrt(24.0));
  EXPECT_EQ(all<float>(values("{}")), (Floats{8 * unit, 0, 0, 1, -2 * unit, 0, -4 * unit, 0}));
  EXPECT_EQ(column_of(values(R"({"scale": "none", "missing": "median"})"), 0), (Doubles{13, 3, 3, 1}));
  EXPECT_EQ(column_of(values(R"({"scale": "minmax", "missing": -2})"), 0), (Doubles{1, -0.25, 1.0F / 6, 0}));
  const Doubles ranks = column_of(values(R"({"scale": "quantile"})"), 0);
  const Doubles expected = {1, 2.0 / 3, 0.5, 1.0 / 6};
  for (size_t i = 0; i < ranks.size(); ++i) EXPECT_NEAR(ranks[i], expected[i], 0.003);
}

TEST(Numbers, LieAmongTheirQuantileEdges) {
  const Fitted fitted = fit_x(text({"0", "0", "0", "10", "30", ""}), "{}", {.max_bins = 4});
  EXPECT_EQ(fitted.preprocessing.layout().bins.at(0).count, 2);
  const TensorMap tensors = encode_x(fitted, text({"-5", "0", "5", "10", "25", "30", "99", ""}));
  EXPECT_EQ(all<float>(tensors.at("bins")), (Floats{0, 0, 0.5, 1, 1.75, 2, 2, 0.8F}));
  EXPECT_FALSE(tensors.contains("ids"));
}

TEST(Numbers, KeepTheirPrecisionFarFromZero) {
  const Cells cells = {"1700000000001", "1700000000002", "1700000000003"};
  const TensorMap tensors = encode_x(fit_x(text(cells), "{}", {.max_bins = 2}), text(cells));
  EXPECT_EQ(all<float>(tensors.at("bins")), (Floats{0, 1, 2}));
  EXPECT_NEAR(tensors.at("values").at(2), std::sqrt(1.5), 1e-4);
}

TEST(Numbers, FrequentValuesGetIds) {
  const Array x = text(repeated({{"0", 30}, {"7.5", 40}, {"3", 20}, {"9", 19}}));
  const Array probe = text({"7.50", "-0", "3", "9", ""});
  EXPECT_EQ(all<int32_t>(encode_x(fit_x(x), probe).at("ids")), (Ids{1, 2, 3, 0, 0}));
  EXPECT_FALSE(encode_x(fit_x(x, "{}", {.max_frequent_values = 3}), probe).contains("ids"));
}

TEST(Numbers, AColumnOfMostlyZerosStillHasBinsForTheRest) {
  const Array x = text(cells_of(2000, [](int64_t row) { return std::to_string(row % 10 == 0 ? row : 0); }));
  const int32_t bins = fit_x(x, "{}", {.max_bins = 10}).preprocessing.layout().bins.at(0).count;
  EXPECT_GE(bins, 8);
  EXPECT_LE(bins, 10);
}

TEST(Numbers, TwoValuesNeedNoBinsAndMayBeBooleans) {
  const TensorMap tensors = encode_x(fit_x(text(repeated({{"0", 30}, {"1", 30}}))), text({"true", "0", ""}));
  EXPECT_EQ(tensors.size(), 1);
  EXPECT_EQ(all<float>(tensors.at("values")), (Floats{1, -1, 0}));
}

TEST(Numbers, BadCellsAreRefusedWhenPredicting) {
  const auto rejects = [](const Cells& training, const char* cell, std::string_view why) {
    return refused([&] { encode_x(fit_x(text(training)), text({"", cell})); }, {"t.csv, line 3", cell, why});
  };
  EXPECT_TRUE(rejects({"1.5", "2"}, "4O", "not a number"));
  EXPECT_TRUE(rejects({"1.5", "2"}, "true", "not a number"));
  EXPECT_TRUE(rejects({"1.5", "2"}, "1,234", "like 1234.5"));
  EXPECT_TRUE(rejects({"1,5", "2"}, "1.5", "like 1234,5"));
  EXPECT_TRUE(rejects({"$1", "$2"}, "€1", "unit"));
  EXPECT_TRUE(rejects({"2024-01-31", "2024-02-01"}, "soon", "not a date"));
  EXPECT_TRUE(rejects({"2024-01-31", "2024-02-01"}, "01/02/2024", "two dates"));
  EXPECT_TRUE(rejects({"31/01/2024", "01/02/2024"}, "01/31/2024", "day-first"));
}

TEST(Numbers, StayFiniteAndOrderedAtAnyMagnitude) {
  for (uint64_t seed = 0; seed < 24; ++seed) {
    const auto draw = [&](int64_t i) {
      return (random_unit(seed, i) - 0.5) * std::pow(10.0, random_unit(~seed, i) * 400 - 300);
    };
    Doubles probes(50);
    for (int i = 0; i < 50; ++i) probes[i] = draw(i);
    std::ranges::sort(probes);
    const Json keys = {{"scale", kScaleNames.at(seed % 4)}};
    const Fitted fitted =
        fit_x(text(cells_of(3 + seed, [&](int64_t i) { return number_key(draw(i + 50)); })), keys.dump());
    for (const auto& [name, tensor] :
         encode_x(fitted, text(cells_of(50, [&](int64_t i) { return number_key(probes[i]); })))) {
      const Doubles encoded = column_of(tensor, 0);
      ASSERT_TRUE(std::ranges::all_of(encoded, [](double x) { return std::isfinite(x); })) << name << seed;
      ASSERT_TRUE(std::ranges::is_sorted(encoded)) << name << seed;
    }
  }
}

TEST(Dates, GiveATimeLineAndCalendarParts) {
  const Fitted fitted = fit_x(text({"2024-01-01 00:00", "2024-01-03 12:00", "2024-01-06 00:00"}),
                              R"({"scale": "minmax", "missing": "2024-01-06"})", {.max_bins = 2});
  const TensorMap tensors = encode_x(fitted, text({"2024-01-02T06:00Z", "31/12/2023", ""}));
  EXPECT_EQ(all<float>(tensors.at("values")), (Floats{0.25, -0.2F, 1}));
  EXPECT_EQ(all<float>(tensors.at("bins")), (Floats{0.5, 0, 2}));
  EXPECT_EQ(all<int32_t>(tensors.at("ids")), (Ids{1, 2, 2, 7, 12, 31, 7, 1, 0, 0, 0, 0}));
  EXPECT_EQ(fit_x(text({"2024-01-01", "2024-01-02"})).preprocessing.layout().ids.size(), 3);
}

TEST(Categories, AreNumberedByCountThenText) {
  const Array x = text(repeated({{"b", 400}, {" a ", 400}, {"c", 500}, {"rare", 2}, {"NA", 3}, {"", 1}}));
  const Array probe = text({"c", "a", "b", "NA", "rare", "new", "", "null"});
  EXPECT_EQ(all<int32_t>(encode_x(fit_x(x), probe).at("ids")), (Ids{2, 3, 4, 5, 0, 0, 1, 1}));
  EXPECT_EQ(all<int32_t>(encode_x(fit_x(x, R"({"min_count": 450})"), probe).at("ids")), (Ids{2, 0, 0, 1, 0, 0, 1, 1}));
  const TensorMap one_hot = encode_x(fit_x(x, R"({"encoding": "onehot", "max_vocabulary": 2})"), text({"a", "b"}));
  EXPECT_EQ(all<float>(one_hot.at("values")), (Floats{0, 0, 0, 1, 1, 0, 0, 0}));
}

TEST(Categories, TheUsualSpellingOfMissingSharesItsSlotWithNull) {
  const Fitted fitted = fit_x(text({"a", "?", "?", "None"}));
  EXPECT_EQ(all<int32_t>(encode_x(fitted, text({"?", "", "None"})).at("ids")), (Ids{1, 1, 2}));
}

TEST(Categories, BooleansAreFoldedButCodesAreNot) {
  const Fitted fitted = fit_x(text({"Yes", "y", "TRUE", "no"}));
  EXPECT_EQ(all<int32_t>(encode_x(fitted, text({"t", "1", "False", "N"})).at("ids")), (Ids{2, 2, 3, 3}));
  EXPECT_EQ(all<int32_t>(encode_x(fit_x(text({"F", "N", "T"})), text({"F", "N"})).at("ids")), (Ids{2, 3}));
}

TEST(Categories, AreHashedWhenAskedOrWhenTooMany) {
  const Array x = text({"a", "a", "ab", "abc"});
  const Array probe = text({"a", "abcd", ""});
  const auto bucket = [](const char* value, uint32_t count) { return static_cast<int32_t>(murmur3(value) % count); };
  EXPECT_EQ(all<int32_t>(encode_x(fit_x(x, R"({"encoding": "hash", "buckets": 1000})"), probe).at("ids")),
            (Ids{2 + bucket("a", 1000), 2 + bucket("abcd", 1000), 1}));
  const Fitted overflowing = fit_x(x, "{}", {.max_vocabulary = 1});
  EXPECT_EQ(overflowing.preprocessing.layout().ids.at(0).size, 3 + 128);
  EXPECT_EQ(all<int32_t>(encode_x(overflowing, probe).at("ids")), (Ids{2, 3 + bucket("abcd", 128), 1}));
}

/// As version 1 wrote it. Never edit this text: users have models like it.
constexpr std::string_view kVersion1 = R"({"version": 1, "features": [
  {"kind": "number", "column": "n", "format": {"decimal": "comma", "unit": "€", "booleans": false}, "frequent": [2.5],
   "fill": 1.0, "flag": true, "edges": [0.0, 5.0],
   "scaling": {"method": "standard", "center": 0.5, "spread": 4.0, "quantiles": []}},
  {"kind": "category", "column": "c", "vocabulary": ["a", {"hex": "ff00"}], "buckets": 7, "one_hot": false, "booleans": false},
  {"kind": "date", "column": "d", "order": "month-first", "calendar": ["month", "hour"], "fill": 0.0, "flag": false, "edges": [],
   "scaling": {"method": "quantile", "center": 0.0, "spread": 1.0, "quantiles": [0.0, 172800.0]}}],
 "label": {"column": "y", "task": "binary", "type": "text", "classes": ["no", "yes"], "counts": [3, 4], "mean": 0.0, "scale": 1.0,
           "format": {"decimal": null, "unit": "", "booleans": false}},
 "weight": {"column": "w", "format": {"decimal": null, "unit": "", "booleans": false}}, "raw": []})";

data::Chunk version_1_row() {
  return chunk_of({{"w", text({"2"})},
                   {"y", text({"yes"})},
                   {"n", text({"2,5 €"})},
                   {"c", text({std::string("\xff\0", 2)})},
                   {"d", text({"1/2/1970"})}});
}

TEST(SavedForm, Version1Opens) {
  const Preprocessing preprocessing = Preprocessing::from_json(Json::parse(kVersion1));
  EXPECT_EQ(preprocessing.to_json(), Json::parse(kVersion1));
  const TensorMap tensors = Encoder(preprocessing).encode(version_1_row(), true);
  EXPECT_EQ(all<float>(tensors.at("values")), (Floats{0.5, 0, 0.5}));
  EXPECT_EQ(all<float>(tensors.at("bins")), Floats{0.5});
  EXPECT_EQ(all<int32_t>(tensors.at("ids")), (Ids{1, 3, 1, 1}));
  EXPECT_EQ(all<int32_t>(tensors.at("label")), Ids{1});
  EXPECT_EQ(all<float>(tensors.at("weight")), Floats{2});
}

TEST(SavedForm, DamageIsRefusedOrHarmless) {
  const Json whole = Json::parse(kVersion1);
  const Json leaves = whole.flatten();
  for (const auto& leaf : leaves.items()) {
    for (const Json& junk : Json::parse(R"([null, -1, 0, 1e308, 99999999999, "x", [], [1], {}])")) {
      Json damaged = whole;
      damaged[Json::json_pointer(leaf.key())] = junk;
      try {
        const TensorMap tensors = Encoder(Preprocessing::from_json(damaged)).encode(version_1_row(), true);
        for (const float value : tensors.at("values").values<float>()) ASSERT_TRUE(std::isfinite(value)) << leaf.key();
      } catch (const InputError& error) {
        ASSERT_STRNE(error.what(), "");
      }
    }
  }
  EXPECT_TRUE(refused([] { Preprocessing::from_json(Json::array()); }, {"damaged"}));
  EXPECT_TRUE(refused([] { Preprocessing::from_json({{"version", 4}}); }, {"version 4", "newer"}));
}

}  // namespace
}  // namespace bivy::features
