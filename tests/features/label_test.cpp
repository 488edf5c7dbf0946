#include "tables.h"

namespace bivy::features {
namespace {

Label label_of(const Cells& cells, std::string_view keys = "{}") {
  return fit_y(text(cells), keys).preprocessing.label;
}

::testing::AssertionResult label_stops(const Cells& cells, std::initializer_list<std::string_view> parts,
                                       std::string_view keys = "{}") {
  return refused([&] { label_of(cells, keys); }, parts);
}

TEST(Label, SettlesTheTask) {
  struct Case {
    Cells cells;
    Task task;
    LabelType type;
    Cells classes;
  };
  const Case cases[] = {{{" >50K", "<=50K", "<=50K"}, Task::Binary, LabelType::Text, {"<=50K", ">50K"}},
                        {{"True", "FALSE", "true"}, Task::Binary, LabelType::Boolean, {"false", "true"}},
                        {{"1.0", "-1", "+1"}, Task::Binary, LabelType::Integer, {"-1", "1"}},
                        {{"0,5", "2"}, Task::Binary, LabelType::Real, {"0.5", "2"}},
                        {{"10", "9", "2", "10", "9", "2"}, Task::Multiclass, LabelType::Integer, {"2", "9", "10"}},
                        {{"None", "Mild", "Severe"}, Task::Multiclass, LabelType::Text, {"Mild", "None", "Severe"}},
                        {{"007", "010", "120"}, Task::Multiclass, LabelType::Text, {"007", "010", "120"}},
                        {{"9007199254740993", "9007199254740995"},
                         Task::Binary,
                         LabelType::Integer,
                         {"9007199254740993", "9007199254740995"}}};
  for (const auto& [cells, task, type, classes] : cases) {
    const Fitted fitted = fit_y(text(cells));
    const Label& label = fitted.preprocessing.label;
    EXPECT_EQ(label.task, task) << cells[0];
    EXPECT_EQ(label.type, type) << cells[0];
    EXPECT_EQ(label.classes, classes);
    std::vector<int64_t> counts(classes.size());
    for (const int32_t index : all<int32_t>(encode_y(fitted, text(cells)))) ++counts.at(index);
    EXPECT_EQ(label.counts, counts) << cells[0];
  }
}

TEST(Label, TheKindOverridesTheTask) {
  const Cells many = cells_of(300, [](int64_t i) { return std::to_string(i % 50); });
  EXPECT_EQ(label_of(many).task, Task::Regression);
  EXPECT_NE(fit_y(text(many)).notes.at(0).find("columns.y.kind=category"), std::string::npos);
  EXPECT_EQ(label_of(many, R"({"kind": "category"})").classes.at(10), "10");
  EXPECT_EQ(label_of({"0", "1"}, R"({"kind": "number"})").task, Task::Regression);
  EXPECT_EQ(label_of({"1", "2", "3", "4"}).task, Task::Regression);
  EXPECT_EQ(label_of({"a", "A", "?"}, R"({"kind": "category"})").classes.size(), 3);
}

TEST(Label, AmountsAreStandardisedBeforeTheyLosePrecision) {
  const Array y = text({"1000000000.5", "1000000001.5", "1000000000.5", "1000000001.5"});
  const Fitted fitted = fit_y(y, R"({"kind": "number"})");
  EXPECT_EQ(fitted.preprocessing.label.mean, 1000000001);
  EXPECT_NEAR(fitted.preprocessing.label.scale, 0.5, 1e-6);
  EXPECT_NEAR(encode_y(fitted, y).at(0), -1, 1e-6);
  EXPECT_TRUE(refused([&] { encode_y(fitted, text({"1", "NA"})); }, {"line 3", "needs a label"}));
}

TEST(Label, OneThatCannotBeLearntIsRefused) {
  EXPECT_TRUE(label_stops({"yes", "yes"}, {R"("yes" in every row)", "--label"}));
  EXPECT_TRUE(label_stops({"3", "3.0"}, {R"("3" in every row)"}));
  EXPECT_TRUE(label_stops({"a", "b", "", ""}, {"t.csv, line 4", "is empty", "1 other row"}));
  EXPECT_TRUE(label_stops({"a", "b", "NaN"}, {"line 4", R"(holds "NaN")"}));
  EXPECT_TRUE(label_stops({"0", "NA", "1"}, {"line 3", R"(holds "NA")"}));
  EXPECT_TRUE(label_stops({"0.5", "inf", "1"}, {"line 3", R"(holds "inf")"}));
  EXPECT_TRUE(label_stops({"", ""}, {"line 2", "is empty"}));
  EXPECT_TRUE(label_stops({"0", "1", "l", "1"}, {"line 4", "not a number"}));
  EXPECT_TRUE(label_stops({"yes", "no", "Yes."}, {R"("Yes." in 1 row)", "Spell them alike"}));
  EXPECT_TRUE(label_stops({"a", "b"}, {"must be a number or a category"}, R"({"kind": "ignore"})"));
  EXPECT_TRUE(label_stops(cells_of(20'002, [](int64_t i) { return "c" + std::to_string(i / 2); }),
                          {"too many classes: 10,001"}));
}

TEST(Label, MustBeNamedAndHaveRows) {
  const Profile profile = profile_of(chunk_of({{"age", text({"1"})}, {"income", text({"1"})}}));
  EXPECT_TRUE(refused([&] { fit(profile, {.label = "incom"}); },
                      {R"(mean "income")", R"("age" and "income")", "--column-names"}));
  EXPECT_TRUE(refused([&] { fit(profile, {}); }, {"--label"}));
  EXPECT_TRUE(refused([&] { fit(profile, {.label = "income", .weight = "w"}); }, {R"(no column "w")", "weights"}));
  EXPECT_TRUE(refused([&] { fit(profile, {.label = "age", .weight = "age"}); }, {"both"}));
  EXPECT_TRUE(refused([&] { fit(Profile({"y"}), {.label = "y"}); }, {"no rows"}));
}

TEST(Label, AnUnseenClassIsRefusedByName) {
  const Fitted fitted = fit_y(text({"<=50K", ">50K"}));
  EXPECT_TRUE(refused([&] { encode_y(fitted, text({">50K", " <=50K."})); },
                      {"t.csv, line 3", R"(holds "<=50K.")", R"(mean "<=50K")"}));
  EXPECT_TRUE(refused([&] { encode_y(fitted, text({""})); }, {"line 2", "needs a label"}));
  EXPECT_TRUE(refused([&] { encode_y(fit_y(text({"0", "1"})), text({"2"})); }, {R"(holds "2")"}));
  EXPECT_EQ(encode_y(fit_y(text({"0", "1"})), text({"true"})).at(0), 1);
}

data::Chunk weighted(const Cells& weights) {
  return chunk_of({{"x", text({"1", "2"})}, {"y", text({"a", "b"})}, {"w", text(weights)}});
}

Fitted fit_weights(const Cells& weights) { return fit(profile_of(weighted(weights)), {.label = "y", .weight = "w"}); }

TEST(Weights, AreNotAFeatureAndMayBeAbsentLater) {
  const Encoder encoder(fit_weights({"0", "2.5"}).preprocessing);
  EXPECT_EQ(encoder.preprocessing().features.size(), 1);
  EXPECT_EQ(all<float>(encoder.encode(weighted({"0", "2.5"}), true).at("weight")), (std::vector{0.0F, 2.5F}));
  EXPECT_FALSE(encoder.encode(weighted({"0", "2.5"}), false).contains("weight"));
  EXPECT_EQ(encoder.preprocessing().columns(Cells{"w", "x", "y"}, true), (Cells{"x", "y", "w"}));
  EXPECT_EQ(encoder.preprocessing().columns(Cells{"x", "y"}, true), (Cells{"x", "y"}));
  EXPECT_EQ(encoder.encode(chunk_of({{"x", text({"1"})}, {"y", text({"a"})}}), true).at("weight").at(0), 1);
  EXPECT_TRUE(refused([&] { encoder.encode(weighted({"1", "-1"}), true); }, {"line 3", "from 0"}));
}

TEST(Weights, BadOnesAreRefused) {
  EXPECT_TRUE(refused([] { fit_weights({"1", "-2"}); }, {"line 3", "negative"}));
  EXPECT_TRUE(refused([] { fit_weights({"1", ""}); }, {"line 3", "needs a weight"}));
  EXPECT_TRUE(refused([] { fit_weights({"inf", "1"}); }, {"line 2", "needs a weight"}));
  EXPECT_TRUE(refused([] { fit_weights({"1", "heavy"}); }, {"line 3", "not a number"}));
  EXPECT_TRUE(refused([] { fit_weights({"0", "0"}); }, {"0 in every row"}));
}

}  // namespace
}  // namespace bivy::features
