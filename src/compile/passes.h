#pragma once

#include "compile/program.h"

namespace bivy {

/// In a split program: how many of the batch's rows this worker has, and how many come before them.
inline constexpr const char* kOwnRows = "batch.own";
inline constexpr const char* kRowsBefore = "batch.before";

/// Drops what is unused or does nothing, merges repeated work, and computes before broadcasting.
Program simplify(const Program& program);

/// Turns a step written for the whole batch into the program of one worker that holds a share of it. Feeds and fetches
/// with a batch axis become shares; everything else has the same value on every worker.
Program split_batch(const Program& program);

/// Merges the all-reduces that do not wait for each other.
Program bucket_collectives(const Program& program);

/// Replaces named dimensions by their lengths. It adds, drops and reorders no collective, so that workers whose
/// shares differ still make the same calls.
Program specialize(const Program& program, const Bindings& lengths);

}  // namespace bivy
