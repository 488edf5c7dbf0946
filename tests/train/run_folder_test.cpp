#include "train/run/run_folder.h"

#include <nlohmann/json.hpp>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>

#include "support/expect.h"
#include "support/scratch.h"
#include "train/jobs.h"
#include "train/options/job_file.h"
#include "train/run/checkpoints.h"
#include "train/run/metrics_log.h"

namespace bivy::train {
namespace {

using testing::throws;

class Folder : public ::testing::Test {
 public:
  Job job(testing::Assignments assignments = {}) const {
    return testing::job_of(assignments, testing::complete_job({{"out", paths.root}}));
  }

  void finish_a_run() const {
    RunFolder run(job());
    run.begin(job());
    MetricsLog(paths.metrics(), 0).add(MetricsLine::of_loss({.step = 1}, 0.5));
    const Checkpoints checkpoints(paths.checkpoints());
    checkpoints.commit(1, checkpoints.write_shards(1, {}, 0), {});
    scratch.write("run/model/graph.json", "{}");
    scratch.write("run/logs/worker-5.log", "old");
    run.write_summary({.steps = 1, .rows = 8, .seconds = 0.5}, {{"loss", 0.25}});
  }

  static ::testing::AssertionResult refuses(const Job& claimant, std::initializer_list<std::string_view> parts) {
    return throws<InputError>([&] { const RunFolder run(claimant); }, parts);
  }

  std::vector<Json> metrics() const {
    std::vector<Json> lines;
    std::ifstream in(paths.metrics());
    for (std::string line; std::getline(in, line);) lines.push_back(Json::parse(line));
    return lines;
  }

  testing::Scratch scratch;
  RunPaths paths{scratch.path("run")};
};

TEST_F(Folder, HoldsTheJobTheSummaryAndWhileRunningTheMembers) {
  finish_a_run();
  EXPECT_TRUE(read_job_file(paths.job()).differences(job()).empty());
  EXPECT_EQ(Json::parse(data::read_file(paths.summary())),
            Json::parse(R"({"status": "done", "steps": 1, "rows": 8, "seconds": 0.5, "valid": {"loss": 0.25}})"));
  {
    RunFolder run(job({{"resume", "true"}}));
    run.write_members(std::vector<RunMember>{{.rank = 1, .host = "h", .pid = 9}});
    EXPECT_EQ(Json::parse(data::read_file(paths.members())),
              Json::parse(R"([{"role": "worker", "rank": 1, "host": "h", "pid": 9}])"));
  }
  EXPECT_FALSE(data::exists(paths.members()));
}

TEST_F(Folder, ARunIsGuardedUntilAJobThatMayReplaceItBegins) {
  finish_a_run();
  EXPECT_TRUE(refuses(job(), {paths.root, "--resume", "--overwrite"}));
  const std::string summary = data::read_file(paths.summary());
  RunFolder(job({{"overwrite", "true"}})).write_summary({.status = RunSummary::Status::Failed}, {});
  EXPECT_EQ(data::read_file(paths.summary()), summary);

  const Job resuming = job({{"resume", "true"}});
  RunFolder(resuming).begin(resuming);
  EXPECT_TRUE(data::exists(scratch.path("run/checkpoints/step-1")));
  EXPECT_EQ(metrics().size(), 1);
  EXPECT_FALSE(data::exists(paths.summary()));
}

TEST_F(Folder, OverwritingRemovesOnlyTheEarlierRunAndNotItsModel) {
  finish_a_run();
  const Texts mine = {scratch.write("run/table.csv", "a"), scratch.write("run/logs/mine.log", "a"),
                      scratch.write("run/checkpoints/notes", "a"), scratch.path("run/model/graph.json")};
  const Job replacing = job({{"overwrite", "true"}});
  RunFolder run(replacing);
  const Texts new_ones = {scratch.write("run/cache/rows", "a"), scratch.write("run/logs/worker-0.log", "a")};
  run.begin(replacing);
  for (const std::string& path : mine) EXPECT_TRUE(data::exists(path)) << path;
  for (const std::string& path : new_ones) EXPECT_TRUE(data::exists(path)) << path;
  for (const char* name : {"metrics.jsonl", "summary.json", "checkpoints/step-1", "logs/worker-5.log"}) {
    EXPECT_FALSE(data::exists(data::join_path(paths.root, name))) << name;
  }
}

TEST_F(Folder, SomeoneElsesFilesAreNeverReplaced) {
  for (const std::string name : {"job.toml", "model/mine", "logs/mine", "cache/mine", "summary.json"}) {
    const std::string path = scratch.write("run/" + name, "mine");
    EXPECT_TRUE(refuses(job({{"overwrite", "true"}}), {"not part of a Bivy run", "--out"})) << name;
    EXPECT_EQ(data::read_file(path), "mine");
    EXPECT_EQ(data::list_folder(paths.root).size(), 1);
    data::remove_tree(paths.root);
  }
  scratch.write("run", "a file");
  EXPECT_TRUE(refuses(job(), {"not a folder"}));
}

TEST_F(Folder, AJobThatFailsEarlyIsNoObstacle) {
  {
    const RunFolder run(job());
    scratch.write("run/cache/rows", "a");
    scratch.write("run/logs/worker-0.log", "");
  }
  EXPECT_FALSE(data::exists(paths.root));
  {
    const RunFolder run(job());
    scratch.write("run/logs/worker-0.log", "why it failed");
  }
  EXPECT_TRUE(data::exists(scratch.path("run/logs/worker-0.log")));
  {
    RunFolder run(job());
    run.begin(job());
    MetricsLog log(paths.metrics(), 0);
    run.write_summary({.status = RunSummary::Status::Failed, .error = "\xff"}, {});
  }
  EXPECT_NO_THROW(finish_a_run());
}

TEST_F(Folder, RefusesANewerFormat) {
  scratch.write("run/bivy-run.json", R"({"format": 2})");
  EXPECT_TRUE(refuses(job({{"overwrite", "true"}}), {"format 2"}));
}

TEST_F(Folder, TheLockKeepsOutOtherJobsAndDoesNotPassToChildren) {
  pid_t child = 0;
  {
    RunFolder run(job());
    run.begin(job());
    EXPECT_TRUE(refuses(job({{"overwrite", "true"}}), {"another job"}));
    Texts words = {"sh", "-c", "kill -STOP $$"};
    std::array<char*, 4> arguments = {words[0].data(), words[1].data(), words[2].data()};
    ASSERT_EQ(posix_spawnp(&child, "sh", nullptr, nullptr, arguments.data(), environ), 0);
    waitpid(child, nullptr, WUNTRACED);
  }
  EXPECT_NO_THROW(finish_a_run());
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
}

TEST_F(Folder, TheLockEndsWithAKilledProcess) {
  const auto claim_and_die = [&] {
    const RunFolder run(job());
    raise(SIGKILL);
  };
  EXPECT_EXIT(claim_and_die(), ::testing::KilledBySignal(SIGKILL), "");
  EXPECT_TRUE(data::exists(paths.marker()));
  EXPECT_NO_THROW(finish_a_run());
}

TEST_F(Folder, MetricsAreValidJsonAsSoonAsTheyAreLogged) {
  data::make_folder(paths.root);
  MetricsLog log(paths.metrics(), 0);
  log.add(MetricsLine::of_loss({.step = 1, .epoch = 1, .rows = 8, .workers = 2}, NAN));
  log.add(MetricsLine::of_validation({.step = 1}, {{"loss", INFINITY}, {"auc", 0.5}}));
  std::vector<Json> lines = metrics();
  ASSERT_EQ(lines.size(), 2);
  EXPECT_GT(lines[0]["time"], 1e9);
  lines[0].erase("time");
  EXPECT_EQ(lines[0], Json::parse(R"({"step": 1, "epoch": 1, "loss": null, "rows": 8, "workers": 2})"));
  EXPECT_EQ(lines[1]["valid"], Json::parse(R"({"loss": null, "auc": 0.5})"));
}

TEST_F(Folder, ResumingCutsTheMetricsBackToTheCheckpoint) {
  const auto steps_after_resuming = [&](int64_t step) {
    scratch.write("run/metrics.jsonl",
                  "{\"step\":1}\n{\"step\":2}\n{\"step\":2,\"valid\":{}}\n{\"step\":3}\n{\"step\":4}");
    MetricsLog(paths.metrics(), step).add(MetricsLine::of_loss({.step = step + 1}, 1));
    Integers steps;
    for (const Json& line : metrics()) steps.push_back(line["step"]);
    return steps;
  };
  EXPECT_EQ(steps_after_resuming(0), Integers{1});
  EXPECT_EQ(steps_after_resuming(2), (Integers{1, 2, 2, 3}));
  EXPECT_EQ(steps_after_resuming(4), (Integers{1, 2, 2, 3, 5}));
}

}  // namespace
}  // namespace bivy::train
