#pragma once

#include "exec/trial.h"

namespace bivy::testing {

std::unique_ptr<Backend> in_bfloat16(ThreadPool& pool);
void round_feeds(Trial& trial);
Plan plan_in_bfloat16(const Trial& trial, const Optimizations& optimizations);

/// Runs each of the trial's steps with its inputs, its outputs and then both narrow, as far as the back end allows. It
/// expects the very numbers that floats give, rounded, and returns how many narrow views it has tried.
int expect_same_when_narrow(const Trial& trial, int threads);

}  // namespace bivy::testing
