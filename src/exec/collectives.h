#pragma once

#include <memory>

#include "compile/backend.h"
#include "net/communicator.h"

namespace bivy::exec {

/// The kernel of an all-reduce or all-gather step, in a plan for a global batch of `batch` rows.
std::unique_ptr<Kernel> collective_kernel(const Step& step, net::Communicator& group, int64_t batch);

}  // namespace bivy::exec
