#pragma once

#include <chrono>
#include <optional>
#include <vector>

namespace bivy::train {

/// Which seats are a job's servers. One stays a server for as long as it lives, since it has the only copy of its
/// share.
class Roles {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Roles(int servers) : servers_(servers, kVacant) {}

  bool is_server(int seat) const;
  void lose(int seat);
  /// Whether a server was lost so lately that its engine may be about to replace it. A worker takes over otherwise.
  bool awaits_replacement() const;

  /// Fills the vacancies, with newcomers first. Gives the workers, and then the servers. There are more `seats` than
  /// servers.
  std::vector<int> assign(const std::vector<int>& seats);

 private:
  static constexpr int kVacant = -1;

  std::vector<int> servers_;
  std::vector<int> workers_;
  std::optional<Clock::time_point> lost_at_;
};

}  // namespace bivy::train
