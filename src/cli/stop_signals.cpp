#include "cli/stop_signals.h"

#include <chrono>

namespace bivy::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr timespec kMoment = {.tv_sec = 0, .tv_nsec = 20'000'000};
// `timeout` signals its command and then the whole group, and that is one request.
constexpr auto kEcho = std::chrono::milliseconds(500);

}  // namespace

StopSignals::StopSignals(std::initializer_list<int> signals) {
  sigemptyset(&signals_);
  for (const int signal : signals) sigaddset(&signals_, signal);
  pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  watcher_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
}

void StopSignals::watch(const std::stop_token& stop) {
  for (Clock::time_point first; !stop.stop_requested();) {
    const int signal = sigtimedwait(&signals_, nullptr, &kMoment);
    if (signal < 0) continue;
    if (heeded_ && !received_) {
      first = Clock::now();
      received_ = true;
    } else if (!received_ || Clock::now() - first > kEcho) {
      std::signal(signal, SIG_DFL);
      pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr);
      std::raise(signal);
    }
  }
}

}  // namespace bivy::cli
