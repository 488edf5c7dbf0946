#pragma once

#include <string>

namespace bivy::launch {

/// The Python to run our package and other libraries in. It is the one that BIVY_PYTHON names; or the one whose `bivy`
/// command started this program, which says so in BIVY_OWN_PYTHON; or a build folder's; or else python3.
std::string users_python();

}  // namespace bivy::launch
