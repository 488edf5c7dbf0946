#include "tables.h"

namespace bivy::features {
namespace {

std::string whole(int64_t i) { return std::to_string(i); }

Cells with(Cells cells, size_t row, const std::string& cell) {
  cells.at(row) = cell;
  return cells;
}

::testing::AssertionResult stops(const Cells& cells, std::initializer_list<std::string_view> parts,
                                 std::string_view keys = "{}") {
  return refused([&] { fit_x(text(cells), keys); }, parts);
}

TEST(Kinds, AreInferred) {
  const std::pair<Cells, const char*> cases[] = {
      {{" 1 ", "2.5", "NA", "?", ""}, "number"},
      {{"5 kg", "7 kg", "0"}, "number"},
      {{"red", "green", "7"}, "category"},
      {{"True", "false"}, "category"},
      {{"007", "120", "045"}, "category"},
      {{"9007199254740993", "9007199254740995"}, "category"},
      {{"04e09220", "12345678", "9e3779b1", "3c6ef362"}, "category"},
      {{"1 year", "2 years", "1 month", "3 months"}, "category"},
      {cells_of(200, [](int64_t i) { return i % 12 == 0 ? "3+" : whole(i % 3); }), "category"},
      {{"2024-01-31", "NaT", "2023-05-06 10:00"}, "date"},
      {{"", "NA"}, "ignore"}};
  for (const auto& [cells, kind] : cases) {
    const Json column = inspect_x(text(cells));
    EXPECT_EQ(column["kind"], kind) << cells[0];
    EXPECT_FALSE(column.contains("problem")) << column;
  }
}

TEST(Kinds, AnOddCellAmongNumbersStopsTheJob) {
  const Cells ages = with(cells_of(2000, [](int64_t i) { return whole(i % 10); }), 1040, "4O");
  EXPECT_TRUE(stops(
      ages,
      {R"(t.csv, line 1042: column "x" holds "4O", not a number. Fix the cell, or pass --set columns.x.kind=category.)"}));
  EXPECT_EQ(fit_x(text(ages), R"({"kind": "category"})").preprocessing.layout().ids.at(0).size, 12);
  EXPECT_TRUE(stops({"1", "2", "#DIV/0!", "4"}, {"line 4", "not a number"}));
  EXPECT_TRUE(stops(cells_of(300, [](int64_t i) { return i % 3 == 0 ? "refused" : whole(i); }), {"line 2", "refused"}));
  EXPECT_TRUE(stops({"a", "b"}, {"line 2", "not a number"}, R"({"kind": "number"})"));
}

TEST(Kinds, AKindThatShowsLateIsFound) {
  const Json column = inspect_x(text(cells_of(9000, [](int64_t i) { return (i < 3000 ? "" : "k") + whole(i % 50); })));
  EXPECT_EQ(column["kind"], "category");
  EXPECT_EQ(column["distinct"], 100);
}

TEST(Kinds, TheWholeColumnSettlesHowNumbersAreWritten) {
  const std::pair<Cells, double> cases[] = {{{"1,234", "2,5"}, 2.5},           {{"1,234", "2.5"}, 1234},
                                            {{"1.234", "2,5"}, 1234},          {{"1.234", "1.001"}, 1.234},
                                            {{"1,234", "1,234,567"}, 1234567}, {{"$1,200.00", "(5)", "7"}, 1200},
                                            {{"12%", "7.5%", "0"}, 12}};
  for (const auto& [cells, max] : cases) {
    const Json column = inspect_x(text(cells));
    EXPECT_EQ(column["max"], max) << cells[1];
    EXPECT_FALSE(column.contains("problem")) << column;
  }
}

TEST(Kinds, NumbersThatCouldBeReadTwoWaysStopTheJob) {
  const Cells unclear = {"999", "1,234", "12,500"};
  EXPECT_TRUE(stops(unclear, {"line 3", "columns.x.decimal=point", "columns.x.decimal=comma"}));
  EXPECT_EQ(inspect_x(text(unclear), R"({"decimal": "point"})")["max"], 12500);
  EXPECT_EQ(inspect_x(text(unclear), R"({"decimal": "comma"})")["min"], 1.234);
  EXPECT_TRUE(stops({"880", "7.099", "1.467", "1.274", "1.627", "2.535"}, {"line 3", "decimal=comma"}));
  EXPECT_TRUE(stops({"1.5", "2.5", "3,5"}, {"line 4", "decimal point"}));
  EXPECT_TRUE(stops({"5%", "0.07", "6%"}, {"line 3", R"(the unit "%")"}));
  EXPECT_TRUE(stops({"$5", "€5", "$6"}, {"line 3", R"(the unit "$")"}));
  const Json beside = inspect(profile_of(chunk_of({{"a", text({"1.234", "2.500"})}, {"b", text({"0,5", "1"})}})), {});
  EXPECT_TRUE(beside["columns"][0].contains("problem"));
}

TEST(Kinds, TheWholeColumnSettlesTheOrderOfDates) {
  EXPECT_EQ(inspect_x(text({"01/02/2024", "13/02/2024"}))["min"], "2024-02-01");
  EXPECT_EQ(inspect_x(text({"01/02/2024", "02/13/2024"}))["min"], "2024-01-02");
  EXPECT_EQ(inspect_x(text({"1/2/24", "3/4/24"}), R"({"date_order": "month-first"})")["max"], "2024-03-04");
  EXPECT_EQ(inspect_x(text({"20240131", "20240201"}), R"({"kind": "date"})")["max"], "2024-02-01");
  EXPECT_EQ(inspect_x(text({"2024-01-31", "2024-02-01T01:00+02:00"}))["max"], "2024-01-31T23:00:00");
  EXPECT_TRUE(stops({"01/01/2024", "01/02/2024"}, {"line 3", "columns.x.date_order=day-first"}));
  EXPECT_TRUE(stops({"24/01/31", "24/02/01"}, {"line 2", "two-digit year"}));
  EXPECT_TRUE(stops({"13/01/2024", "14/01/2024", "01/15/2024"}, {"line 4", "not a day-first date"}));
  EXPECT_TRUE(stops({"2024-01-31", "2024-02-30", "2024-03-01"}, {"line 3", "not a date", "kind=category"}));
}

TEST(Kinds, InfinityIsMissingAndSaidToBe) {
  const Fitted fitted = fit_x(text({"1", "-inf", "3", "1e300"}));
  EXPECT_EQ(fitted.notes,
            Cells{R"(t.csv, line 3: column "x" holds "-inf". Infinite values count as missing, in 2 rows.)"});
  EXPECT_EQ(all<float>(encode_x(fitted, text({"Infinity", "3"})).at("values")), (std::vector<float>{0, 1, 1, 0}));
}

TEST(Kinds, UselessColumnsAreIgnoredWithAReason) {
  const auto column = [](const std::function<std::string(int64_t)>& cell) { return text(cells_of(40, cell)); };
  const Settings settings = Settings::parse({{"secret", {{"kind", "ignore"}}}}, "y");
  const data::Chunk chunk = chunk_of({{"same", column([](int64_t) { return "7"; })},
                                      {"void", column([](int64_t) { return ""; })},
                                      {"user id", column([](int64_t i) { return "u" + whole(i); })},
                                      {"secret", column(whole)},
                                      {"tick", column([](int64_t i) { return i % 2 == 0 ? "x" : ""; })},
                                      {"y", column(whole)}});
  const Fitted fitted = fit(profile_of(chunk, settings), settings);
  EXPECT_EQ(fitted.notes, (Cells{R"(Column "same" is ignored: every row has the same value.)",
                                 R"(Column "void" is ignored: every cell is missing.)",
                                 R"(Column "user id" is ignored: nearly all its values differ, like ids or free text )"
                                 R"((pass --set 'columns."user id".encoding=hash' to use it).)",
                                 R"(Column "secret" is ignored: the settings say so.)"}));
  EXPECT_EQ(fitted.preprocessing.columns(Cells{"TICK", "y", "other"}, true), (Cells{"tick", "y"}));
  EXPECT_TRUE(
      refused([&] { fitted.preprocessing.columns(Cells{"tock"}, false); }, {R"(no column "tick")", R"(mean "tock")"}));
  EXPECT_TRUE(stops({"7", "7"}, {"no usable feature", "same value"}));
}

TEST(Settings, MistakesAreNamed) {
  const auto rejects = [](std::string_view json, std::initializer_list<std::string_view> parts) {
    return refused([&] { Settings::parse(Json::parse(json)); }, parts);
  };
  EXPECT_TRUE(rejects(R"({"a": {"knd": "number"}})", {"columns.a.knd", R"(mean "kind")"}));
  EXPECT_TRUE(rejects(R"({"a": {"kind": "numbr"}})", {"columns.a.kind", R"(mean "number")"}));
  EXPECT_TRUE(rejects(R"({"a": {"missing": "medain"}})", {R"(mean "median")"}));
  EXPECT_TRUE(rejects(R"({"a": {"buckets": 0}})", {"whole number from 1"}));
  EXPECT_TRUE(rejects(R"({"a": {"min_count": 2.5}})", {"whole number"}));
  EXPECT_TRUE(rejects(R"({"a": {"kind": "number", "encoding": "hash"}})", {"is for a category"}));
  EXPECT_TRUE(rejects(R"({"a": "number"})", {"need a key"}));
  EXPECT_TRUE(rejects("3", {"must be a table"}));
  EXPECT_TRUE(refused([] { check_column_names(Cells{"age"}, Settings::parse({{"agee", Json::object()}})); },
                      {R"(mean "age")"}));
  EXPECT_TRUE(stops({"a", "b"}, {"no use for the key scale"}, R"({"scale": "minmax"})"));
  EXPECT_TRUE(stops({"a", "b"}, {"one-hot", "limit"}, R"({"encoding": "onehot", "buckets": "20000"})"));
}

TEST(Settings, EveryDocumentedKeyIsKnown) {
  for (const ColumnKey& key : column_keys()) {
    EXPECT_TRUE(refused([&] { Settings::parse({{"a", {{key.name, "!"}}}}); }, {"but must be"})) << key.name;
  }
}

TEST(Inspect, DescribesATroubledColumnInAnAlignedTable) {
  const data::Chunk chunk = chunk_of({{"größe", text({"1", "2", "4O", "6"})},
                                      {"day", text({"2024-01-31", "", "2024-03-01", "2024-03-01"})},
                                      {"y", text({"no", "yes", "no", "no"})}});
  EXPECT_EQ(inspection_text(inspect(profile_of(chunk), {.label = "y"})),
            R"(4 rows, 3 columns

name   kind      missing  distinct         min         max  mean  width  treatment
größe  number          0         3           1           6     3      0  stops training
day    date            1         2  2024-01-31  2024-03-01           55  standardised, missing flag, month, day, weekday
y      category        0         2                                    0  label, binary: "no" and "yes"

t.csv, line 4: column "größe" holds "4O", not a number. Fix the cell, or pass --set 'columns."größe".kind=category'.
)");
}

TEST(Inspect, CopesWithNoRowsAndBrokenNames) {
  const Json inspection = inspect(Profile({"a\xff\n"}), {});
  EXPECT_EQ(inspection["columns"][0]["name"], "a\ufffd\n");
  EXPECT_NE(inspection_text(inspection).find("\\n\"  ignore"), std::string::npos);
}

}  // namespace
}  // namespace bivy::features
