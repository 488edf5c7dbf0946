#include "train/store/scratch_folder.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/error.h"
#include "data/storage.h"

namespace bivy::train {

ScratchFolder::ScratchFolder(const std::optional<std::string>& neighbour) {
  std::filesystem::path parent = std::filesystem::temp_directory_path();
  if (neighbour) parent = std::filesystem::path(data::absolute_path(*neighbour)).parent_path();
  while (!std::filesystem::exists(parent)) parent = parent.parent_path();
  path_ = parent / ".bivy-XXXXXX";
  if (mkdtemp(path_.data()) == nullptr) {
    throw InputError("cannot make a folder in {}: {}. Pass another --out.", parent.string(), std::strerror(errno));
  }
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace bivy::train
