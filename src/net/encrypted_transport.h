#pragma once

#include <memory>

#include "net/transport.h"

namespace bivy::net {

/// Seals each message of `inner` with AES-256-GCM, under the key of its link. One that was altered, repeated or dropped
/// is a PeerError.
std::unique_ptr<Transport> encrypted(std::unique_ptr<Transport> inner, const Mesh& mesh);

}  // namespace bivy::net
