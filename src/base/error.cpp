#include "base/error.h"

#include <fmt/format.h>

namespace bivy {

std::string Error::render(fmt::string_view format, fmt::format_args args) { return fmt::vformat(format, args); }

void fail_check(const char* condition, const char* file, int line) {
  throw InternalError("internal error at {}:{}: {} does not hold. This is a bug in Bivy; please report it.", file, line,
                      condition);
}

}  // namespace bivy
