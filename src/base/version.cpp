#include "base/version.h"

namespace bivy {

std::string_view version() { return BIVY_VERSION; }

}  // namespace bivy
