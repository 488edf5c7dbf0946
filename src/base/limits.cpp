#include "base/limits.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

namespace bivy {
namespace {

namespace fs = std::filesystem;

// The folders whose limits bind this process: its groups and their ancestors, in cgroup v2 and v1.
std::vector<fs::path> control_groups(const fs::path& root) {
  std::vector<fs::path> groups;
  std::ifstream membership(root / "proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(membership, id, ':') &&
                                           std::getline(membership, controllers, ':') &&
                                           std::getline(membership, group);) {
    groups.push_back(root / "sys/fs/cgroup" / controllers);
    for (const fs::path& part : fs::path(group).relative_path()) groups.push_back(groups.back() / part);
  }
  return groups;
}

// The numbers that open a file. No limit is spelled "max" in v2, which gives none, and -1 in v1.
std::vector<int64_t> positive_numbers(const fs::path& file) {
  std::vector<int64_t> numbers;
  std::ifstream in(file);
  for (int64_t number = 0; in >> number && number > 0;) numbers.push_back(number);
  return numbers;
}

}  // namespace

int usable_cores(const fs::path& root) {
  cpu_set_t mask;
  int64_t cores = std::thread::hardware_concurrency();
  if (sched_getaffinity(0, sizeof(mask), &mask) == 0) cores = CPU_COUNT(&mask);
  for (const fs::path& group : control_groups(root)) {
    std::vector<int64_t> quota_and_period;
    for (const char* file : {"cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
      for (const int64_t number : positive_numbers(group / file)) quota_and_period.push_back(number);
    }
    // Rounded down: a thread more than the quota pays for would get all of them throttled.
    if (quota_and_period.size() == 2) cores = std::min(cores, quota_and_period[0] / quota_and_period[1]);
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

int64_t usable_memory(const fs::path& root) {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const fs::path& group : control_groups(root)) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      for (const int64_t limit : positive_numbers(group / file)) bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

}  // namespace bivy
