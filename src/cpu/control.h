#pragma once

#include <functional>
#include <memory>

#include "base/thread_pool.h"
#include "compile/backend.h"

// Scan and cond, which run plans of their own.
namespace bivy::cpu {

using BackendMaker = std::function<std::unique_ptr<Backend>(ThreadPool&)>;

/// `backend` compiles the body, unless each thread needs one of its own.
std::unique_ptr<Kernel> scan_kernel(const Step& step, ThreadPool& pool, Backend& backend,
                                    const BackendMaker& make_backend);
std::unique_ptr<Kernel> cond_kernel(const Step& step, Backend& backend);

}  // namespace bivy::cpu
