#include "train/options/job.h"

#include <nlohmann/json.hpp>

#include <filesystem>

#include "base/error.h"
#include "data/storage/storage.h"
#include "support/expect.h"
#include "train/jobs.h"
#include "train/options/reference.h"

namespace bivy::train {
namespace {

using testing::Assignments;
using testing::complete_job;
using testing::job_of;
using testing::throws;

::testing::AssertionResult refuses(Assignments assignments, std::initializer_list<std::string_view> parts) {
  return throws<InputError>([&] { complete_job(assignments).check(); }, parts);
}

TEST(Options, EveryKeyIsUniqueAndEveryDefaultIsAllowed) {
  for (const Option& option : options()) {
    EXPECT_EQ(find_option(option.key), &option);
    const bool unset = option.fallback.empty() || option.fallback == kAuto;
    EXPECT_EQ(std::holds_alternative<std::monostate>(Job().value(option.key)), unset) << option.key;
  }
}

TEST(Reference, ThePageIsCurrent) {
  const std::string path = BIVY_SOURCE_DIR "/docs/options.md";
  if (std::getenv("BIVY_UPDATE_DOCS")) data::write_file(path, reference_page());
  EXPECT_EQ(data::read_file(path), reference_page()) << "Run `make docs`.";
}

TEST(Job, ReadsTextAsEachOptionsType) {
  const Job job = job_of({{"epochs", "3"},
                          {"lr", "1"},
                          {"seed", "9223372036854775807"},
                          {"shuffle", "false"},
                          {"label", "007"},
                          {"column_names", "a, b c,d"},
                          {"data", "x,y.csv"},
                          {"optimizer", "sgd"}});
  EXPECT_EQ(job.integer("epochs"), 3);
  EXPECT_EQ(job.number("lr"), 1.0);
  EXPECT_EQ(job.integer("seed"), INT64_MAX);
  EXPECT_FALSE(job.flag("shuffle"));
  EXPECT_EQ(job.text("label"), "007");
  EXPECT_EQ(job.texts("column_names"), (Texts{"a", "b c", "d"}));
  EXPECT_EQ(job.texts("data"), Texts{"x,y.csv"});
  EXPECT_EQ(job.text("optimizer.name"), "sgd");
  EXPECT_EQ(job.integer("steps"), std::nullopt);
  EXPECT_EQ(job_of({{"model.hidden", "8,4"}}).integers("model.hidden"), (Integers{8, 4}));
  EXPECT_EQ(job_of({{"model.hidden", "[8, 4]"}}).integers("model.hidden"), (Integers{8, 4}));
}

TEST(Job, OptionsOfTwoFormsAnswerToOneGetterAtATime) {
  EXPECT_EQ(job_of({{"valid", "0"}}).number("valid"), 0.0);
  EXPECT_TRUE(job_of({{"valid", "0.2"}}).texts("valid").empty());
  EXPECT_EQ(job_of({{"valid", "0.csv"}}).texts("valid"), Texts{"0.csv"});
  EXPECT_EQ(job_of({{"valid", "0.csv"}}).number("valid"), std::nullopt);
  EXPECT_EQ(job_of({{"checkpoint_every", "20"}}).integer("checkpoint_every"), 20);
  EXPECT_EQ(job_of({{"checkpoint_every", "20"}}).duration("checkpoint_every"), std::nullopt);
  EXPECT_EQ(job_of({{"checkpoint_every", "1.5h"}}).duration("checkpoint_every"), std::chrono::minutes(90));
  EXPECT_EQ(Job().integer("checkpoint_every"), std::nullopt);
}

TEST(Job, AutoIsAValueOnlyWhereItIsTheDefault) {
  EXPECT_EQ(job_of({{"batch", "4"}, {"batch", "auto"}}).integer("batch"), std::nullopt);
  EXPECT_EQ(job_of({{"label", "auto"}}).text("label"), "auto");
  EXPECT_TRUE(refuses({{"seed", "auto"}}, {"whole number"}));
}

TEST(Job, RefusesBadValuesNamingThePlaceAndWhatIsAllowed) {
  for (const char* bad : {"0", "-1", "1.5", "3x", "", "99999999999999999999"}) {
    EXPECT_TRUE(refuses({{"batch", bad}}, {"here: batch", "a whole number from 1"})) << bad;
  }
  for (const char* bad : {"nan", "inf", "1e999", "-0.1", "0,1"}) {
    EXPECT_TRUE(refuses({{"lr", bad}}, {"here: lr", bad, "at least 0"}));
  }
  for (const char* bad : {"0", "0s", "-5m", "5d", "m", "nans", "2.5"}) {
    EXPECT_TRUE(refuses({{"checkpoint_every", bad}}, {"30s"})) << bad;
  }
  EXPECT_TRUE(refuses({{"valid", "1"}}, {"from 0 to below 1"}));
  EXPECT_TRUE(refuses({{"model.hidden", "8,0"}}, {"list of whole numbers"}));
  EXPECT_TRUE(refuses({{"shuffle", "maybe"}}, {"true or false"}));
  EXPECT_TRUE(refuses({{"column_names", "a,,b"}}, {"empty"}));
  EXPECT_TRUE(refuses({{"label", "caf\xe9"}}, {"UTF-8"}));
  EXPECT_TRUE(refuses({{"optimizer", "Adam"}}, {"Did you mean \"adam\"?"}));
}

TEST(Job, SuggestsTheKeyThatWasMeant) {
  EXPECT_TRUE(refuses({{"epoch", "1"}}, {"here", "Did you mean \"epochs\"?"}));
  EXPECT_TRUE(refuses({{"momentum", "1"}}, {"\"optimizer.momentum\""}));
  EXPECT_TRUE(refuses({{"optimizer.lr", "1"}}, {"Did you mean \"lr\"?"}));
  EXPECT_TRUE(refuses({{"batch_size", "1"}}, {"Did you mean \"batch\"?"}));
  EXPECT_EQ(closest_option("zebra"), nullptr);
}

TEST(Job, RefusesWhatIsNotInThisRelease) {
  EXPECT_TRUE(refuses({{"device", "tpu"}}, {"device", "cpu, gpu or xla"}));
  EXPECT_TRUE(refuses({{"on", "mesos:a"}}, {"k8s or manual"}));
  EXPECT_TRUE(refuses({{"transport", "udp"}}, {"auto, tcp or rdma"}));
}

TEST(Job, RefusesOptionsThatDoNotGoTogether) {
  EXPECT_TRUE(throws<InputError>([] { job_of({{"out", "run"}}).check(); }, {"no data"}));
  EXPECT_TRUE(throws<InputError>([] { job_of({{"data", "a"}}).check(); }, {"--out"}));
  EXPECT_TRUE(refuses({{"resume", "true"}, {"overwrite", "true"}}, {"only --resume", "only --overwrite"}));
  EXPECT_TRUE(refuses({{"optimizer", "adam"}, {"optimizer.momentum", "0.9"}}, {"here", "\"sgd\"", "is \"adam\""}));
  EXPECT_TRUE(refuses({{"optimizer", "sgd"}, {"optimizer.nesterov", "true"}}, {"needs momentum"}));
  EXPECT_TRUE(refuses({{"schedule", "step"}}, {"schedule.every"}));
  EXPECT_TRUE(refuses({{"epochs", "2"}, {"patience", "3"}}, {"stopping early"}));
  EXPECT_TRUE(refuses({{"schedule.warmup", "0.1"}, {"schedule.warmup_steps", "3"}}, {"warm-up"}));
}

TEST(Job, ColumnNamesMayHoldDotsAndSpaces) {
  const Job job = job_of({{"columns.Sepal.Length (cm).kind", "number"}, {"columns.age.missing", "-1"}});
  EXPECT_EQ(job.columns(), Json::parse(R"json({"Sepal.Length (cm)": {"kind": "number"}, "age": {"missing": -1}})json"));
  EXPECT_TRUE(refuses({{"columns.age", "ignore"}}, {"columns.NAME.KEY"}));
  EXPECT_TRUE(refuses({{"columns.age.knid", "ignore"}}, {"here", "\"kind\""}));
  EXPECT_TRUE(refuses({{"columns.age.missing", "inf"}}, {"here", "inf"}));
}

TEST(Job, FillSetsOnlyWhatIsAuto) {
  Job job = job_of({{"batch", "8"}});
  job.fill("batch", 256);
  job.fill("lr", 0.5);
  EXPECT_EQ(job.integer("batch"), 8);
  EXPECT_EQ(job.number("lr"), 0.5);
}

TEST(Job, AnOverlayDropsTheKeysOfTheChoiceItReplaces) {
  Job job = complete_job({{"optimizer", "adam"}, {"optimizer.beta1", "0.5"}, {"optimizer.clip_norm", "2"}});
  job.overlay(job_of({{"optimizer", "sgd"}}));
  EXPECT_NO_THROW(job.check());
  EXPECT_EQ(job.number("optimizer.clip_norm"), 2.0);
  job.overlay(job_of({{"optimizer.beta1", "0.5"}}));
  EXPECT_THROW(job.check(), InputError);
}

TEST(Job, ResumingAllowsChangesThatKeepTheCourse) {
  const Job earlier = complete_job({{"epochs", "2"}});
  const std::string same_file = (std::filesystem::current_path() / "." / "table.csv").string();
  const Job now = complete_job({{"epochs", "5"}, {"workers", "3"}, {"out", "moved"}, {"data", same_file}});
  EXPECT_NO_THROW(now.check_resumes(earlier));
  const std::vector<Difference> length = now.differences(earlier, Effect::Length);
  ASSERT_EQ(length.size(), 1);
  EXPECT_EQ(length[0].text, "epochs was 2 and is now 5");
}

TEST(Job, ResumingRefusesAnotherCourseSayingWhatChanged) {
  const Job earlier = complete_job({{"lr", "0.1"}, {"columns.a.kind", "ignore"}});
  const Job now = complete_job({{"lr", "0.2"}, {"data", "other.csv"}, {"columns.b.kind", "ignore"}});
  EXPECT_TRUE(throws<InputError>([&] { now.check_resumes(earlier); },
                                 {"lr was 0.1 and is now 0.2", "other.csv", "\"a\".kind was \"ignore\"",
                                  "\"b\".kind was not set", "--overwrite"}));
}

}  // namespace
}  // namespace bivy::train
