#pragma once

#include <fmt/base.h>

#include <stdexcept>
#include <string>

namespace bivy {

/// The root of Bivy's exceptions. Thrown as it is when the world is at fault: a full disk, a loss that diverged.
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(render(format.get(), fmt::make_format_args(args...))) {}

 private:
  static std::string render(fmt::string_view format, fmt::format_args args);
};

/// The user's data, model or options are at fault. The message names the place and the remedy.
class InputError : public Error {
 public:
  using Error::Error;
};

/// Another process of the job died, refused us or missed a deadline. The message names it.
class PeerError : public Error {
 public:
  using Error::Error;
};

/// Bivy broke one of its own invariants.
class InternalError : public Error {
 public:
  using Error::Error;
};

[[noreturn]] void fail_check(const char* condition, const char* file, int line);

}  // namespace bivy

/// Checks an invariant in every build. Never use it for what a user can get wrong.
#define BIVY_CHECK(condition) ((condition) ? void() : ::bivy::fail_check(#condition, __FILE_NAME__, __LINE__))
