#include "launch/python.h"

#include "base/environment.h"
#include "base/error.h"
#include "launch/process.h"
#include "launch/this_program.h"

namespace bivy::launch {

std::string users_python() {
  for (const char* variable : {"BIVY_PYTHON", "BIVY_OWN_PYTHON"}) {
    if (std::string named = environment(variable); !named.empty()) return named;
  }
  const std::filesystem::path bin = installed_program().parent_path();
  if (exists(bin / "../CMakeCache.txt") && exists(bin / "python")) return bin / "python";
  if (const std::optional<std::string> found = find_program("python3")) return *found;
  throw InputError("this needs Python, and there is no python3 on PATH. Set BIVY_PYTHON to one.");
}

}  // namespace bivy::launch
