#pragma once

#include <memory>
#include <string>

#include "net/communicator.h"
#include "net/transport.h"
#include "net/ucx_worker.h"

namespace bivy::net {

/// Equal for processes that may be able to share memory and wake each other: one kernel, user and set of namespaces.
std::string shared_memory_domain();

/// Loads UCX with the modules and drivers of `fabric`.
void load_ucx(Fabric fabric);

/// A transport over UCX, or null on every rank if any rank cannot reach another that way. All ranks
/// call it together, and confer through `group`. The mesh's sockets then carry nothing, but tell at once of a peer's
/// death.
std::unique_ptr<Transport> try_ucx(Fabric fabric, const Mesh& mesh, Communicator& group);

}  // namespace bivy::net
