#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "session/cluster.h"

namespace bivy::session {

inline constexpr int kMostTasks = 4096;

struct Task {
  std::string job;
  int index = 0;
  std::string address;

  /// Such as "/job:ps/task:0".
  std::string name() const;
};

/// By job, and then by index. A bad name or address, or one that is given twice, is an InputError.
std::vector<Task> tasks_of(const ClusterSpec& spec);

/// The same checks for a cluster that is yet to start. Gives its number of tasks.
int total_of(const std::map<std::string, int>& counts);

/// Reads {"ps": ["host:2222"]}, or TF_CONFIG, which has that under "cluster". `source` names it in errors.
ClusterSpec spec_from(const Json& json, std::string_view source);

/// BIVY_TOKEN, or else the secret in a file that only this user can read, which is made when first asked for.
std::string secret_of_servers();

}  // namespace bivy::session
