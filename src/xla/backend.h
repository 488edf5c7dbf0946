#pragma once

#include <memory>

#include "compile/backend.h"

namespace bivy::xla {

class Client;

struct BackendOptions {
  /// The device for all nodes, whichever they name.
  std::shared_ptr<const Client> usual;
  bool bfloat16 = false;
};

/// Runs each node on the device that it names, such as /gpu:1, through XLA. `host` runs the others, and `lstsq`.
/// No plugin is loaded until a node or a variable needs one.
std::unique_ptr<Backend> make_backend(std::unique_ptr<Backend> host, BackendOptions options = {});

}  // namespace bivy::xla
