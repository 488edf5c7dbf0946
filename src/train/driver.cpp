#include "train/driver.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <utility>

#include "train/crew.h"
#include "train/preparation.h"
#include "train/profiler.h"
#include "train/store/scratch_folder.h"

namespace bivy::train {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

std::vector<std::string> gather_addresses(Crew& crew) {
  crew.send_to_all(Listen{});
  std::vector<std::string> addresses(crew.size());
  for (int answers = 0; answers < crew.size(); ++answers) {
    const Crew::Heard heard = crew.receive();
    addresses[heard.rank] = std::get<Address>(heard.reply).text;
  }
  return addresses;
}

/// Passes on the first worker's reports until its last, and keeps `outcome` up to date.
void follow(Crew& crew, const Observer& observer, Outcome& outcome) {
  const Clock::time_point start = Clock::now();
  const int64_t rows_before = outcome.standing.rows;
  bool stopping = false;
  const auto stop = [&](std::string_view why) {
    if (std::exchange(stopping, true)) return;
    observer.note(fmt::format("{}Stopping, after a checkpoint.", why));
    crew.send(0, Stop{});
  };
  while (true) {
    const std::optional<Crew::Heard> heard = crew.poll();
    if (observer.wants_stop()) stop("");
    if (!heard) continue;
    if (std::holds_alternative<StopRequest>(heard->reply)) {
      stop(fmt::format("Worker {} was told to end. ", heard->rank));
      continue;
    }
    if (const auto* note = std::get_if<Note>(&heard->reply)) observer.note(note->text);
    if (const auto* table = std::get_if<ProfileTable>(&heard->reply)) outcome.profile = table->text;
    if (!std::holds_alternative<Report>(heard->reply)) continue;
    const auto& report = std::get<Report>(heard->reply);
    outcome.standing = report.standing;
    outcome.stopped = report.phase == Report::Phase::Stopped;
    observer.progress(
        {.phase = "training",
         .done = report.standing.step,
         .total = report.last_step,
         .epoch = report.epoch,
         .loss = report.loss,
         .rows_per_second = static_cast<double>(report.standing.rows - rows_before) / seconds_since(start)});
    if (report.phase != Report::Phase::Training) return;
  }
}

void train(Job job, RunFolder& folder, const std::filesystem::path& program, const Observer& observer,
           Outcome& outcome) {
  Preparation preparation(std::move(job), folder.paths(), observer);
  outcome.standing = preparation.standing();
  Crew crew(preparation.job(), program, folder.paths().logs(), observer);
  std::vector<RunMember> members;
  for (const cluster::MemberInfo& member : crew.members()) {
    members.push_back({.rank = member.rank, .host = member.host, .pid = member.pid});
  }
  folder.write_members(members);

  Train order = preparation.finish(crew);
  order.addresses = gather_addresses(crew);
  if (preparation.job().flag("dry_run")) {
    crew.send_to_all(order);
    while (!outcome.estimate) {
      const Crew::Heard heard = crew.receive();
      if (const auto* note = std::get_if<Note>(&heard.reply)) observer.note(note->text);
      if (const auto* estimate = std::get_if<Estimate>(&heard.reply)) outcome.estimate = *estimate;
    }
    return;
  }
  folder.begin(preparation.job());
  crew.send_to_all(order);
  follow(crew, observer, outcome);
  if (preparation.job().flag("profile")) join_traces(folder.paths(), crew.size());
}

}  // namespace

Outcome run_job(Job job, const std::filesystem::path& program, const Observer& observer) {
  const Clock::time_point start = Clock::now();
  // A dry run works in a folder of its own, so that it leaves any run in --out alone.
  std::optional<ScratchFolder> scratch;
  if (job.flag("dry_run")) job.set("out", scratch.emplace(job.text("out")).path());
  RunFolder folder(job);
  Outcome outcome;
  const auto summarize = [&](RunSummary::Status status, std::string error) {
    const Standing& standing = outcome.standing;
    outcome.seconds = seconds_since(start);
    folder.write_summary({status, standing.step, standing.rows, outcome.seconds, std::move(error)},
                         standing.valid ? standing.valid->to_json() : Json());
  };
  try {
    train(std::move(job), folder, program, observer, outcome);
  } catch (const std::exception& error) {
    try {
      summarize(RunSummary::Status::Failed, error.what());
    } catch (const Error& second) {
      observer.note(second.what());  // it must not hide the first
    }
    throw;
  }
  summarize(outcome.stopped ? RunSummary::Status::Stopped : RunSummary::Status::Done, "");
  return outcome;
}

}  // namespace bivy::train
