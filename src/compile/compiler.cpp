#include "compile/compiler.h"

#include "compile/memory.h"
#include "compile/passes.h"

namespace bivy {

Program prepare(const Program& program, bool split, const Optimizations& optimizations, bool own_statistics) {
  const auto tidy = [&](const Program& untidy) { return optimizations.simplify ? simplify(untidy) : untidy; };
  Program whole = tidy(program);
  if (const auto sunk = optimizations.simplify ? sink_transposes(whole) : std::nullopt) whole = tidy(*sunk);
  return split ? bucket_collectives(tidy(split_batch(whole, own_statistics))) : whole;
}

Plan make_plan(const Program& prepared, const Bindings& lengths, const Backend& backend,
               const Optimizations& optimizations) {
  const Program program = specialize(prepared, lengths);
  return plan_memory(lower(program, schedule(program, optimizations.fuse), backend), optimizations.reuse_memory);
}

}  // namespace bivy
