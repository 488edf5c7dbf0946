#include <filesystem>

#include "tables.h"

namespace bivy::features {
namespace {

class PublicData : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(path(""))) GTEST_SKIP() << "the public data is not at " << path("");
  }

  static std::string path(const std::string& name) { return BIVY_SOURCE_DIR "/../shared/data/" + name; }
};

TEST_F(PublicData, Adult) {
  const data::ReadOptions options{.column_names = {"age", "workclass", "fnlwgt", "education", "education_num",
                                                   "marital", "occupation", "relationship", "race", "sex", "gain",
                                                   "loss", "hours", "country", "income"}};
  const Profile profile = scan(data::Table::open(Cells{path("adult/adult.data")}, options));
  const Json columns = inspect(profile, {})["columns"];
  EXPECT_NEAR(columns[0]["mean"].get<double>(), 38.58164675532078, 1e-9);
  EXPECT_EQ(columns[1]["missing"], 1836);
  EXPECT_EQ(columns[13]["distinct"], 42);

  const Fitted fitted = fit(profile, {.label = "income"});
  EXPECT_EQ(fitted.notes, Cells{});
  EXPECT_EQ(fitted.preprocessing.label.counts, (std::vector<int64_t>{24720, 7841}));
  EXPECT_EQ(fitted.preprocessing.layout().bins.size(), 6);
  const Encoder encoder(fitted.preprocessing);
  const data::Table test = data::Table::open(Cells{path("adult/adult.test")}, options);
  EXPECT_TRUE(refused([&] { for_each_chunk(test, [&](const auto& chunk) { encoder.encode(chunk, true); }); },
                      {"adult.test, line 2", R"(holds "<=50K.")"}));
}

TEST_F(PublicData, Housing) {
  const data::Table table = data::Table::open(Cells{path("housing/housing.csv")});
  const Encoder encoder(fit(scan(table), {.label = "median_house_value"}).preprocessing);
  EXPECT_EQ(encoder.preprocessing().label.task, Task::Regression);
  EXPECT_NEAR(encoder.preprocessing().label.mean, 206855.81690891474, 1e-6);
  ASSERT_EQ(encoder.preprocessing().layout().values.at(5).role, Layout::ValueRole::Flag);
  double missing = 0;
  double squares = 0;
  for_each_chunk(table, [&](const data::Chunk& chunk) {
    const TensorMap tensors = encoder.encode(chunk, true);
    for (const double flag : column_of(tensors.at("values"), 5)) missing += flag;
    for (const double value : column_of(tensors.at("values"), 0)) squares += value * value;
  });
  EXPECT_EQ(missing, 207);
  EXPECT_NEAR(squares / 20640, 1, 1e-6);
}

}  // namespace
}  // namespace bivy::features
