#include <fmt/chrono.h>
#include <fmt/format.h>

#include <csignal>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/progress.h"
#include "cli/stop_signals.h"
#include "launch/this_program.h"
#include "train/driver.h"
#include "train/store/run_folder.h"
#include "train/worker.h"

namespace bivy::cli {

std::string outcome_text(const train::Outcome& outcome, std::string_view out) {
  const train::Standing& standing = outcome.standing;
  std::string text;
  if (!outcome.profile.empty()) {
    text = fmt::format("{}\nOpen {} in Perfetto, or at chrome://tracing.\n\n", outcome.profile,
                       train::RunPaths{std::string(out)}.trace());
  }
  text += fmt::format("{} {} on {} in {:.1f} s. The model is in {}.", outcome.stopped ? "Stopped after" : "Trained for",
                      counted(standing.step, "step"), counted(standing.rows, "row"), outcome.seconds, out);
  if (!standing.valid) return text;
  return fmt::format("{}\nValidation at step {}: {}.", text, with_commas(standing.valid_step), standing.valid->text());
}

int train_command(const train::Job& job) {
  StopSignals signals({SIGINT, SIGTERM});
  Progress progress;
  const train::Observer observer = {.note = [&](std::string_view text) { progress.message(text); },
                                    .progress = [&](const train::Status& status) { progress.update(status); },
                                    .wants_stop = [&] { return signals.received(); }};
  const train::Outcome outcome = train::run_job(job, launch::this_program(), observer);
  progress.finish();
  if (outcome.estimate) {
    fmt::println("{}", outcome.estimate->text());
    return 0;
  }

  fmt::println("{}", outcome_text(outcome, *job.text("out")));
  if (outcome.stopped) progress.message("Run the same command with --resume to continue.");
  return outcome.stopped ? 1 : 0;
}

void worker_command(const std::string& address) {
  StopSignals signals({SIGTERM});
  const auto log = [](std::string_view line) {
    fmt::println(stderr, "{:%FT%TZ} {}", std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now()),
                 line);
  };
  train::run_worker(address, log, [&] { return signals.received(); });
}

}  // namespace bivy::cli
