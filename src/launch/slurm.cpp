#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>

#include "base/environment.h"
#include "base/error.h"
#include "base/text.h"
#include "data/storage/storage.h"
#include "launch/clients.h"
#include "launch/engines.h"
#include "launch/node_script.h"
#include "launch/shell.h"

namespace bivy::launch {
namespace {

/// In a detached job, any but those of a job that has ended well or for good.
constexpr std::string_view kWorthAnotherTry = "1 | [3-9] | ?? | ???";

/// Slurm warns the batch script this many seconds before the time limit, or up to a minute earlier.
constexpr int kWarningSeconds = 120;

/// Runs the coordinator. At the warning it saves a checkpoint, and the job queues again. One that had not begun to
/// train would do that for ever.
std::string requeued_at_time_limit(const std::string& coordinator) {
  return fmt::format(
      "at_limit=\ntrap 'at_limit=yes ending=yes; kill $child' USR1\n"
      "trap 'case $at_limit$status in yes0 | yes2) ;;\n"
      "yes{}) echo \"bivy: the time limit came before training began. Ask for a longer --time.\" ;;\n"
      "yes*) scontrol requeue \"$SLURM_JOB_ID\" ;; esac' EXIT\n{}",
      kDidNotBegin, restarted(coordinator, kWorthAnotherTry));
}

/// How many tasks of `cores` fit in the allocation that we are in, from a list such as "16(x2),8".
int tasks_that_fit(int cores) {
  int tasks = 0;
  for (const std::string& nodes : split(environment("SLURM_JOB_CPUS_PER_NODE"), ',')) {
    const std::string cpus = last_match(nodes, "^([0-9]{1,6})");
    const std::string count = last_match(nodes, "x([0-9]{1,6})");
    if (!cpus.empty()) tasks += std::stoi(cpus) / cores * (count.empty() ? 1 : std::stoi(count));
  }
  return tasks;
}

/// Those that describe the allocation or the step that we are in. sbatch would pass them on to a new job, whose srun
/// would take them for its options.
std::vector<std::string> allocation_variables() {
  constexpr std::array<std::string_view, 4> kKept = {"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS"};
  std::vector<std::string> names;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string name(*variable, std::strcspn(*variable, "="));
    if (name.starts_with("SLURM_") && std::ranges::count(kKept, name) == 0) names.push_back(name);
  }
  return names;
}

class Slurm final : public Scheduler {
 public:
  using Scheduler::Scheduler;

  std::unique_ptr<Launcher> launch(const LaunchRequest& request) override {
    auto clients = std::make_unique<Clients>(request.logs, std::chrono::seconds(3));
    const auto start = [&](int tasks, const std::vector<std::string>& options) {
      Command srun{.arguments = step(tasks), .variables = {{"BIVY_TOKEN", request.secret}}};
      clients->start(srun.add(options).add({"sh", "-c", cores() + restarted(worker_script(needs(), request))}), tasks);
    };
    if (!environment("SLURM_JOB_ID").empty()) {
      const int room = tasks_that_fit(cores_in_allocation());
      if (room < needs().min_workers) {
        throw InputError("this Slurm allocation has room for {} of the {}. Ask for fewer, or pass --min-workers.", room,
                         counted(needs().workers, "worker"));
      }
      Command options{{"--overlap", fmt::format("--cpus-per-task={}", cores_in_allocation())}};
      start(std::min(room, needs().workers), options.add(needs().arguments).arguments);
      return clients;
    }
    // Slurm grants all of a request or none. So what the job can do without is asked for apart, in halves.
    for (int left = needs().workers, tasks = needs().min_workers; left > 0; left -= tasks, tasks = (left + 1) / 2) {
      start(tasks, allocation());
    }
    return clients;
  }

  std::string submit(const Submission& submission) override {
    const std::string node = script_from_shared_bundle(needs(), submission);
    Command workers{step(needs().workers)};
    workers.add({"--overlap", fmt::format("--cpus-per-task={}", needs().cores.value_or(1)), "sh", "-c",
                 cores() + restarted(as_worker(needs(), submission) + node, kWorthAnotherTry)});
    // Once srun has failed, no worker will come. The pause lets a coordinator that is ending do so by itself.
    const std::string batch = fmt::format(
        "#!/bin/sh\nBIVY_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \\n')\nexport BIVY_TOKEN\n"
        "({} || {{ sleep 10; scancel \"$SLURM_JOB_ID\"; }}) &\n{}\n",
        shell_words(workers.arguments), requeued_at_time_limit(as_coordinator(submission) + node));

    Command sbatch{
        .arguments = {need_program("sbatch"), "--parsable", "--requeue", "--no-kill", "--open-mode=append",
                      fmt::format("--signal=B:USR1@{}", kWarningSeconds), fmt::format("--ntasks={}", needs().workers)},
        .input = batch,
        .unset = allocation_variables()};
    if (data::is_local(submission.run)) {
      const std::string logs = data::join_path(submission.run, "logs");
      data::make_folder(logs);
      sbatch.add({"--chdir=" + logs, "--output=launcher.log"});
    }
    return last_match(output_of(sbatch.add(gpus()).add(allocation())), "^([0-9]+)(;.*)?$");
  }

  JobState describe(const std::string& id) override {
    try {
      const std::string state =
          output_of({{need_program("squeue"), "--noheader", "--states=all", "--jobs=" + id, "--format=%T (%r)"}},
                    std::chrono::minutes(1));
      return JobState::of(state.substr(0, state.find('\n')),
                          {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY",
                           "PREEMPTED", "TIMEOUT"});
    } catch (const Error& error) {
      // Slurm forgets a job some minutes after its end.
      const bool is_forgotten = std::string_view(error.what()).find("Invalid job id") != std::string_view::npos;
      return is_forgotten ? JobState{"no longer known", /*has_ended=*/true} : JobState();
    }
  }

  void cancel(const std::string& id) override { answer_to({{need_program("scancel"), id}}); }

 private:
  static std::string cores() { return granted_cores("${SLURM_CPUS_PER_TASK:-1}"); }

  int cores_in_allocation() const {
    const std::string given = last_match(environment("SLURM_CPUS_PER_TASK"), "^([1-9][0-9]{0,5})$");
    return needs().cores.value_or(given.empty() ? 1 : std::stoi(given));
  }

  std::vector<std::string> gpus() const {
    return needs().wants_gpu() ? std::vector<std::string>{"--gpus-per-task=1"} : std::vector<std::string>();
  }

  std::vector<std::string> step(int tasks) const {
    Command srun{{srun_, fmt::format("--ntasks={}", tasks), "--export=ALL", "--input=none", "--mpi=none", "--no-kill",
                  "--kill-on-bad-exit=0", "--wait=0"}};
    return srun.add(gpus()).arguments;
  }

  std::vector<std::string> allocation() const {
    const int cpus = needs().cores.value_or(1);
    Command options{{"--job-name=bivy", fmt::format("--cpus-per-task={}", cpus)}};
    // A site's default is for tasks without a device. Slurm refuses two ways of asking.
    const bool is_asked = std::ranges::any_of(needs().arguments, [](const std::string& word) {
      return word == "--mem" || word.starts_with("--mem=") || word.starts_with("--mem-per-");
    });
    if (needs().memory || (needs().wants_gpu() && !is_asked)) {
      options.add({fmt::format("--mem-per-cpu={}M", (needs().megabytes() + cpus - 1) / cpus)});
    }
    if (!needs().queue.empty()) options.add({"--partition=" + needs().queue});
    return options.add(needs().arguments).arguments;
  }

  std::string srun_ = need_program("srun");
};

}  // namespace

std::unique_ptr<Scheduler> open_slurm(const Needs& needs) { return std::make_unique<Slurm>(needs); }

}  // namespace bivy::launch
