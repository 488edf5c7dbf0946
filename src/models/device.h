#pragma once

#include <memory>
#include <string_view>

#include "cpu/backend.h"

namespace bivy::xla {
class Client;
}

namespace bivy::models {

/// What a model runs on, in training or in use. Null stands for the CPU. Threads may share one.
using Device = std::shared_ptr<const xla::Client>;

/// `name` is a value of --device. One that is not here is an InputError, which says what to install.
Device open_device(std::string_view name);

/// `pool` must outlive it, and runs whatever the device does not.
std::unique_ptr<Backend> backend_on(const Device& device, ThreadPool& pool,
                                    cpu::Precision precision = cpu::Precision::Float32);

}  // namespace bivy::models
