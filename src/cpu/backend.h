#pragma once

#include <memory>

#include "base/thread_pool.h"
#include "compile/backend.h"

namespace bivy::cpu {

/// What products and convolutions round their operands to. They sum in float32 either way.
enum class Precision : uint8_t { Float32, BFloat16 };

/// Runs every kernel on `pool`, which must outlive it. How work is split and summed depends only on shapes, on the
/// pool's size and on the CPU's instruction set.
std::unique_ptr<Backend> make_backend(ThreadPool& pool, Precision precision = Precision::Float32);

/// What `make_backend` gives for bfloat16 on a CPU with AMX. Its products go to oneDNN, which rounds wherever that is
/// faster.
std::unique_ptr<Backend> make_onednn_backend(ThreadPool& pool);

/// Whether this CPU has instructions that multiply bfloat16. Without them it is emulated, slowly.
bool has_bfloat16();

}  // namespace bivy::cpu
