#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

namespace bivy::cluster {

/// A thread that calls `beat` at intervals, and stops at once when it is destroyed.
inline std::jthread start_heartbeat(std::chrono::milliseconds interval, std::function<void()> beat) {
  return std::jthread([interval, beat = std::move(beat)](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any timer;
    while (!timer.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) beat();
  });
}

}  // namespace bivy::cluster
