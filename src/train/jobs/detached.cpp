#include "train/jobs/detached.h"

#include "data/table/lake.h"
#include "train/coordinator/preparation.h"
#include "train/jobs/training.h"
#include "train/options/choices.h"
#include "train/options/job_file.h"
#include "train/options/needs.h"

namespace bivy::train {
namespace {

/// The engine that started this coordinator starts the workers too.
class AlreadyLaunched final : public launch::Engine {
 public:
  using Engine::Engine;

  LauncherTraits traits() const override { return {.queue_wait = std::chrono::minutes(30), .ships_bundle = false}; }
  std::unique_ptr<launch::Launcher> launch(const launch::LaunchRequest& /*request*/) override {
    return std::make_unique<launch::Launcher>();
  }
};

}  // namespace

std::string submit_job(Job job, const std::filesystem::path& program, const Observer& observer) {
  const std::string model = job.has_own_model() ? model_path(job, observer.note) : "";
  const launch::Needs needs = needs_of(job, program);
  const std::unique_ptr<launch::Scheduler> scheduler = launch::open_scheduler(needs);
  const RunPaths paths{data::absolute_path(*job.text("out"))};
  launch::Submission submission{.run = paths.root, .coordinator = {"coordinate", paths.root}};
  if (job.flag("profile")) submission.coordinator.emplace_back("--profile");
  for (const char* key : {"data", "valid"}) {
    for (const std::string& path : job.texts(key)) submission.inputs.push_back(data::absolute_path(path));
  }
  submission.publish = [&](const std::filesystem::path& file, std::string_view name) {
    std::string copy = data::join_path(paths.submission(), name);
    data::write_file(copy, data::read_file(file.string()));
    return copy;
  };
  {
    RunFolder folder(job);
    if (data::exists(paths.still_wanted()) && !data::exists(paths.summary())) {
      throw InputError("a job for {0} has been submitted already. Withdraw it with `bivy stop {0}`.", paths.root);
    }
    // The cluster may see neither our cache nor a Python.
    if (job.has_own_model() && model != job.text("model")) {
      job.set("model", data::join_path(paths.root, "_initial-" + std::string(data::base_name(model))));
      data::copy_file(model, *job.text("model"));
    }
    const Preparation checked(job, paths, observer);
    // The cluster may have no Python with which to read a lake table's log.
    for (const std::string& path : job.texts("valid")) {
      if (const std::optional<data::LakeTable> table = data::lake_at(path)) read_options(job).resolve_lake(*table);
    }
    if (needs.bundle.empty()) submission.bundle = launch::cached_bundle(program, observer.note, needs.device_files);
    folder.begin(checked.job());  // with the model's optimizer, since a job file names one
  }
  data::write_file(paths.still_wanted(), "");
  try {
    std::string id = scheduler->submit(submission);
    if (data::exists(paths.still_wanted())) data::write_file(paths.submission_id(), id);
    return id;
  } catch (const std::exception&) {
    data::remove_tree(paths.submission());
    throw;
  }
}

void coordinate(const std::string& run, bool profile, const Observer& observer) {
  const RunPaths paths{run};
  if (!data::exists(paths.job())) {
    throw InputError("{} is out of reach here. A detached job needs its data and run folder on shared storage.", run);
  }
  if (!data::exists(paths.still_wanted())) return;
  Job job = read_job_file(paths.job());
  job.set("resume", true);
  job.set("profile", profile);
  RunFolder folder(job);
  folder.begin(job);  // so that even a failure to open the data leaves a summary

  Observer logged = observer;
  logged.note = [&](std::string_view line) {
    observer.note(line);
    folder.logs().add("coordinator", line);
  };
  AlreadyLaunched engine(needs_of(job, {}));
  bool finished = false;
  // Status 2 tells the engine not to start the coordinator again, so it is only for what the user has to change.
  const auto end_for_good = [&](const Error& error) {
    logged.note(error.what());
    if (!folder.beacon().check_displaced()) data::remove_tree(paths.submission());
    throw InputError("{}", error.what());
  };
  try {
    const Outcome outcome = run_job(job, folder, engine, logged);
    if (!outcome.profile.empty()) logged.note(outcome.profile);
    finished = !outcome.stopped;
  } catch (const Interrupted& error) {
    logged.note(error.what());
    if (data::exists(paths.still_wanted()) && !data::exists(paths.checkpoints())) throw;
  } catch (const InputError& error) {
    end_for_good(error);
  } catch (const Divergence& error) {
    end_for_good(error);
  } catch (const std::exception& error) {
    logged.note(error.what());
    throw;
  }
  // `bivy stop` withdraws the job. A signal from the engine, as when it pre-empts, does not.
  if (!finished && data::exists(paths.still_wanted()))
    throw Error("the job was told to stop, and may be started again.");
  data::remove_tree(paths.submission());
}

}  // namespace bivy::train
