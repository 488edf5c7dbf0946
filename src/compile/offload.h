#pragma once

#include <functional>
#include <set>
#include <string>

#include "compile/program.h"

namespace bivy {

/// What one device is to do of a program.
struct Offloading {
  std::string unit;
  /// Not asked about inputs, reads, collectives and calls.
  std::function<bool(const Node&)> takes;
  /// The variables that live on it.
  std::set<std::string> kept;
};

/// Gathers the device's nodes of a specialised program into the fewest calls that the host's work between them allows.
/// See graph/body.h for a call's body. Its first output orders it before the next, and the last call's is fetched.
/// The kept variables change in that last call, after all of the host's work.
Program offload(const Program& program, const Offloading& offloading);

}  // namespace bivy
