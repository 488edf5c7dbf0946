#pragma once

#include "params/server.h"
#include "train/options/job.h"
#include "train/step/loop.h"
#include "train/step/settings.h"

namespace bivy::train {

/// The life of a process that has been made a parameter server, from one start of training until the next.
class Service {
 public:
  /// Loads this server's share of the context's checkpoint.
  Service(const GroupContext& context, int number);

  /// Ends by throwing. After a PeerError it can serve the next group.
  [[noreturn]] void serve(const GroupContext& context);

 private:
  Service(const GroupContext& context, int number, const Assignment& assignment);
  std::future<std::string> save(const GroupContext& context, int64_t step, const params::Shard& shard);

  int number_;
  int64_t saved_step_;
  params::Layout layout_;
  std::unique_ptr<Backend> backend_;
  std::optional<params::Server> server_;
};

}  // namespace bivy::train
