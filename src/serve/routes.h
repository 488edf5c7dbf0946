#pragma once

#include <atomic>

#include "serve/meter.h"
#include "serve/watcher.h"

namespace bivy::serve {

/// Answers requests. Safe to use from many threads.
class Routes {
 public:
  /// The first two must outlive it. An empty token lets everyone in.
  Routes(const Watcher& watcher, Meter& meter, std::string token, int64_t most_in_hand);

  /// The answer to one that may go no further. It needs no body.
  std::optional<Response> turn_away(const Request& request) const;
  Response answer(const Request& request);

  /// From now on it is not ready, though it still answers.
  void drain() { draining_ = true; }
  bool is_draining() const { return draining_; }

 private:
  enum class Verb : uint8_t { Predict, Explain, Recommend, Embed };

  Response about_model(const Request& request, std::string_view rest, bool is_v1);
  Response predict(Version version, const Request& request, bool is_v1, Verb verb);

  const Watcher& watcher_;
  Meter& meter_;
  std::string token_;
  int64_t most_in_hand_;
  std::atomic<int64_t> in_hand_ = 0;
  std::atomic<bool> draining_ = false;
};

}  // namespace bivy::serve
