#include "net/wait.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace bivy::net {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::microseconds kSpinTime{500};

AwakeTime start_timing() { return {2 * Wait::kLongestSleep, AwakeTime::Clock::now()}; }

}  // namespace

Alarm::Alarm(std::shared_ptr<WaitCounts> counts)
    : counts_(counts ? std::move(counts) : std::make_shared<WaitCounts>()),
      bell_(eventfd(0, EFD_CLOEXEC), "make an event descriptor") {}

void Alarm::raise(std::string reason) {
  std::call_once(once_, [&] {
    reason_ = std::move(reason);
    raised_.store(true, std::memory_order_release);
    eventfd_write(bell_.get(), 1);
  });
}

void Alarm::check() const {
  if (raised_.load(std::memory_order_acquire)) throw PeerError("{}", reason_);
}

Wait::Wait(const Alarm& alarm, std::chrono::milliseconds deadline)
    : alarm_(&alarm),
      deadline_(deadline),
      awake_(start_timing()),
      spin_(alarm.spinner(), alarm.patience(), kSpinTime) {}

void Wait::restart() {
  alarm_->check();
  awake_ = start_timing();
  spin_ = {alarm_->spinner(), alarm_->patience(), kSpinTime};
}

void Wait::count_move() const { alarm_->counts().moves.fetch_add(1, std::memory_order_relaxed); }

bool Wait::spin() { return spin_.turn(elapsed()); }

void Wait::sleep(std::span<pollfd> watched, std::chrono::microseconds longest) {
  std::array<pollfd, 4> all{};
  BIVY_CHECK(watched.size() < all.size());
  std::ranges::copy(watched, all.begin());
  all[watched.size()] = {.fd = alarm_->bell().get(), .events = POLLIN};
  const timespec timeout{.tv_sec = longest / 1s, .tv_nsec = std::chrono::nanoseconds(longest % 1s).count()};
  ppoll(all.data(), watched.size() + 1, &timeout, nullptr);
  std::copy_n(all.begin(), watched.size(), watched.begin());
  alarm_->check();
}

void Wait::check(std::string_view peer) {
  alarm_->check();
  alarm_->counts().sleeps.fetch_add(1, std::memory_order_relaxed);
  if (elapsed() > deadline_) {
    throw PeerError("gave up waiting for {} after {:g} s.", peer, std::chrono::duration<double>(deadline_).count());
  }
}

}  // namespace bivy::net
