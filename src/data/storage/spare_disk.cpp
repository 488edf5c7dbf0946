#include "data/storage/spare_disk.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "base/environment.h"
#include "data/storage/storage.h"

namespace bivy::data {
namespace {

/// YARN gives up a disk that is 90% full, and a kubelet evicts pods at 85%.
constexpr double kLeastFreeShare = 0.2;
/// Of what is free on a disk that is fuller than that.
constexpr int64_t kPartsOfFullDisk = 16;

/// Empty if another process holds it, or it is no folder.
net::Descriptor lock_of_folder(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (descriptor < 0) return {};
  net::Descriptor folder(descriptor, "open a folder");
  return flock(folder.get(), LOCK_EX | LOCK_NB) == 0 ? std::move(folder) : net::Descriptor();
}

// A lock may mean nothing to another host that shares the folder.
std::string prefix_of_spare_folders() {
  utsname machine = {};
  uname(&machine);
  return fmt::format("bivy-spare-{}-{}-", &machine.nodename[0], geteuid());
}

// An empty one may be about to be locked.
void remove_abandoned(const std::string& parent, const std::string& prefix) {
  std::error_code ignored;
  for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator(parent, ignored)) {
    const std::filesystem::path& path = entry.path();
    if (!path.filename().string().starts_with(prefix) || std::filesystem::is_empty(path, ignored)) continue;
    if (lock_of_folder(path)) std::filesystem::remove_all(path, ignored);
  }
}

}  // namespace

std::string temporary_folder_on_disk() {
  for (const std::string& folder :
       {environment("BIVY_TMPDIR"), environment("TMPDIR"), std::string("/tmp"), std::string("/var/tmp")}) {
    struct statfs disk = {};
    if (statfs(folder.c_str(), &disk) != 0 || disk.f_type == TMPFS_MAGIC || disk.f_type == RAMFS_MAGIC) continue;
    if (access(folder.c_str(), W_OK | X_OK) == 0) return absolute_path(folder);
  }
  return "";
}

DiskRoom DiskRoom::of(const std::string& folder) {
  struct statfs disk = {};
  if (statfs(folder.c_str(), &disk) != 0) return {};
  return {static_cast<int64_t>(disk.f_bavail) * disk.f_frsize, static_cast<int64_t>(disk.f_blocks) * disk.f_frsize};
}

bool DiskRoom::has_more_for(int64_t taken) const {
  return static_cast<double>(free) > kLeastFreeShare * static_cast<double>(total) || taken < free / kPartsOfFullDisk;
}

SpareFolder::SpareFolder() {
  const std::string parent = temporary_folder_on_disk();
  if (parent.empty()) return;
  const std::string prefix = prefix_of_spare_folders();
  remove_abandoned(parent, prefix);
  std::string path = join_path(parent, prefix + "XXXXXX");
  if (mkdtemp(path.data()) == nullptr) return;
  lock_ = lock_of_folder(path);
  leftover_.emplace(path_ = path);
}

SpareFolder::~SpareFolder() {
  std::error_code ignored;
  if (!path_.empty()) std::filesystem::remove_all(path_, ignored);
}

}  // namespace bivy::data
