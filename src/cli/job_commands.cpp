#include <fmt/chrono.h>
#include <fmt/format.h>

#include <csignal>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/progress.h"
#include "train/driver.h"
#include "train/worker.h"

namespace bivy::cli {
namespace {

/// Turns Ctrl-C and SIGTERM into a request to stop. A second one ends the process as usual.
/// Make it before any other thread starts, so that they all inherit its signal mask.
class StopSignals {
 public:
  StopSignals() {
    sigemptyset(&signals_);
    sigaddset(&signals_, SIGINT);
    sigaddset(&signals_, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  }

  bool received() {
    const timespec at_once = {};
    if (!received_ && sigtimedwait(&signals_, nullptr, &at_once) > 0) {
      received_ = true;
      pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr);
    }
    return received_;
  }

 private:
  sigset_t signals_{};
  bool received_ = false;
};

}  // namespace

int train_command(const train::Job& job) {
  StopSignals signals;
  Progress progress;
  const train::Observer observer = {.note = [&](std::string_view text) { progress.message(text); },
                                    .progress = [&](const train::Status& status) { progress.update(status); },
                                    .wants_stop = [&] { return signals.received(); }};
  const train::Outcome outcome = train::run_job(job, std::filesystem::read_symlink("/proc/self/exe"), observer);
  progress.finish();

  const train::Standing& standing = outcome.standing;
  fmt::println("{} {} on {} in {:.1f} s. The model is in {}.", outcome.stopped ? "Stopped after" : "Trained for",
               counted(standing.step, "step"), counted(standing.rows, "row"), outcome.seconds, *job.text("out"));
  if (standing.valid) fmt::println("Validation at step {}: {}.", with_commas(standing.valid_step), standing.valid->text());
  if (outcome.stopped) progress.message("Run the same command with --resume to continue.");
  return outcome.stopped ? 1 : 0;
}

void worker_command(const std::string& address) {
  train::run_worker(address, [](std::string_view line) {
    fmt::println(stderr, "{:%FT%TZ} {}", std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now()), line);
  });
}

}  // namespace bivy::cli
