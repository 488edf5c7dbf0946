#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "data/storage/leftovers.h"
#include "net/descriptor.h"

// The room on this machine's disk that a job may borrow, to spare its remote storage.
namespace bivy::data {

/// The first temporary folder that can be written to and is not in memory, where it would count towards a limit on the
/// process. Empty if there is none.
std::string temporary_folder_on_disk();

struct DiskRoom {
  /// Zeros if there is no such folder.
  static DiskRoom of(const std::string& folder);

  /// Whether the machine's other users will not mind if a job that has `taken` so many bytes takes some more.
  bool has_more_for(int64_t taken) const;

  int64_t free = 0;
  int64_t total = 0;
};

/// A private folder on that disk, which goes with this. One that a killed process left is removed by the next.
class SpareFolder {
 public:
  SpareFolder();
  ~SpareFolder();
  SpareFolder(const SpareFolder&) = delete;
  SpareFolder& operator=(const SpareFolder&) = delete;

  /// Empty if none could be made.
  const std::string& path() const { return path_; }

 private:
  std::string path_;
  net::Descriptor lock_;
  std::optional<Leftover> leftover_;
};

}  // namespace bivy::data
