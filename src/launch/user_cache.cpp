#include "launch/user_cache.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <vector>

#include "base/environment.h"
#include "base/error.h"

namespace bivy::launch {

std::filesystem::path user_cache(std::string_view name) {
  std::vector<std::filesystem::path> places;
  for (const auto& [variable, rest] :
       {std::pair("BIVY_CACHE", ""), std::pair("XDG_CACHE_HOME", "bivy"), std::pair("HOME", ".cache/bivy")}) {
    if (!environment(variable).empty())
      places.push_back(std::filesystem::absolute(environment(variable)) / rest / name);
  }
  places.push_back(std::filesystem::temp_directory_path() / fmt::format("bivy-{}-{}", name, geteuid()));
  for (const std::filesystem::path& place : places) {
    std::error_code ignored;
    std::filesystem::create_directories(place, ignored);
    struct stat status = {};
    if (lstat(place.c_str(), &status) == 0 && status.st_uid == geteuid() && access(place.c_str(), W_OK) == 0)
      return place;
  }
  throw InputError("there is no folder to keep Bivy's {} in. Set BIVY_CACHE to one that you own.", name);
}

}  // namespace bivy::launch
