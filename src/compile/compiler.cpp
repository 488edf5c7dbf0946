#include "compile/compiler.h"

#include "compile/bands.h"
#include "compile/memory.h"
#include "compile/narrow.h"
#include "compile/passes.h"
#include "compile/rematerialize.h"
#include "compile/row_updates.h"

namespace bivy {

Program prepare(const Program& program, bool split, const Optimizations& optimizations, const Numerics& numerics) {
  const auto tidy = [&](const Program& untidy) { return optimizations.simplify ? simplify(untidy) : untidy; };
  Program whole = tidy(program);
  if (const auto sunk = optimizations.simplify ? sink_transposes(whole) : std::nullopt) whole = tidy(*sunk);
  return split ? bucket_collectives(tidy(split_batch(whole, numerics.own_statistics)), numerics.narrow_wire) : whole;
}

Plan make_plan(const Program& prepared, const Bindings& lengths, const Backend& backend,
               const Optimizations& optimizations, const TensorMap& variables) {
  Program program = backend.offload(specialize(prepared, lengths), variables);
  if (optimizations.fuse) program = fuse_lookups(program);
  if (optimizations.simplify) {
    program = simplify(reorder_rows(absorb_transposes(regroup(program))), /*lengths_known=*/true);
  }
  const std::vector<Group> groups = schedule(program, optimizations.fuse);
  const auto plan_with = [&](bool bands) {
    Lowered lowered = lower(program, groups, backend);
    if (optimizations.fuse) fuse_row_updates(lowered);
    if (optimizations.narrow) narrow_activations(lowered, backend, optimizations.least_narrow_bytes);
    if (bands) form_bands(lowered, backend.band_threads(), optimizations.least_band_bytes);
    if (!optimizations.reuse_memory) return plan_memory(std::move(lowered), /*reuse=*/false);
    return plan_memory_within(std::move(lowered), optimizations.most_arena_bytes);
  };
  const bool has_bands = optimizations.band && backend.band_threads() > 0;
  Plan plan = plan_with(has_bands);
  if (!has_bands || plan.arena_bytes <= optimizations.most_arena_bytes) return plan;
  // A band may span many layers, and can be repeated only as a whole.
  Plan without_bands = plan_with(false);
  return without_bands.arena_bytes < plan.arena_bytes ? std::move(without_bands) : std::move(plan);
}

}  // namespace bivy
