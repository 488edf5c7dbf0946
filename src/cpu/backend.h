#pragma once

#include <memory>

#include "base/thread_pool.h"
#include "compile/backend.h"

namespace bivy::cpu {

/// Matrix products and convolutions through oneDNN, and loops through Highway, all on `pool`, which must outlive it.
/// How work is split and summed depends only on shapes and on the pool's size.
std::unique_ptr<Backend> make_backend(ThreadPool& pool);

}  // namespace bivy::cpu
