#include "train/roles.h"

#include <algorithm>
#include <ranges>

namespace bivy::train {

bool Roles::is_server(int seat) const { return std::ranges::count(servers_, seat) > 0; }

void Roles::lose(int seat) {
  if (is_server(seat)) lost_at_ = Clock::now();
  std::ranges::replace(servers_, seat, kVacant);
  std::erase(workers_, seat);
}

bool Roles::awaits_replacement() const { return lost_at_ && Clock::now() - *lost_at_ < std::chrono::seconds(3); }

std::vector<int> Roles::assign(const std::vector<int>& seats) {
  std::vector<int> others = seats;
  std::erase_if(others, [&](int seat) { return is_server(seat); });
  std::ranges::stable_partition(others, [&](int seat) { return std::ranges::count(workers_, seat) > 0; });
  for (int& server : std::views::reverse(servers_)) {
    if (server != kVacant) continue;
    server = others.back();
    others.pop_back();
  }
  std::ranges::sort(others);
  workers_ = others;
  lost_at_.reset();
  others.insert(others.end(), servers_.begin(), servers_.end());
  return others;
}

}  // namespace bivy::train
