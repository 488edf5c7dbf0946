#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace bivy {

/// Where a node is asked to run. Any part may be left open.
struct Device {
  std::string job;
  std::optional<int> task;
  /// Such as "cpu:0".
  std::string unit;
  /// In place of the rest: an earlier node, whose task this one shares.
  std::optional<int> beside;

  /// Also takes TensorFlow's longer "/job:ps/replica:0/task:0/device:CPU:0". A malformed name is an InputError.
  static Device parse(std::string_view name);
  std::string text() const;
  /// With the parts that it leaves open taken from `outer`.
  Device within(const Device& outer) const;
};

bool is_job_name(std::string_view name);

}  // namespace bivy
