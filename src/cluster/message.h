#pragma once

#include <cstddef>
#include <string>

namespace bivy::cluster {

constexpr size_t kMaxBodyBytes = size_t{2} << 30U;

/// The kind of message that ends a worker.
inline constexpr const char* kDismissal = "dismissal";

/// What the coordinator and a member say to each other. The cluster gives no other kind a meaning.
struct Message {
  std::string kind;
  /// Any bytes, up to kMaxBodyBytes.
  std::string body;

  friend bool operator==(const Message&, const Message&) = default;
};

}  // namespace bivy::cluster
