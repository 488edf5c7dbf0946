#pragma once

#include <gtest/gtest.h>

#include <initializer_list>
#include <string_view>

namespace bivy::testing {

/// Passes when `action` throws an `Expected` whose message holds every one of `parts`.
template <typename Expected, typename Action>
::testing::AssertionResult throws(const Action& action, std::initializer_list<std::string_view> parts = {}) {
  try {
    action();
  } catch (const Expected& error) {
    for (const std::string_view part : parts) {
      if (std::string_view(error.what()).find(part) == std::string_view::npos) {
        return ::testing::AssertionFailure() << "the message lacks [" << part << "]: " << error.what();
      }
    }
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace bivy::testing
