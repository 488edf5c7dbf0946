#include "exec/in_bfloat16.h"

#include <cmath>

#include "base/bfloat16.h"
#include "base/random.h"
#include "compile/cost.h"

namespace bivy::testing {
namespace {

float rounded(float x) { return static_cast<float>(BFloat16(x)); }

// Gives each view a buffer of its own, of the same seeded numbers whether it is narrow or not, and of no spare bytes.
std::vector<std::vector<float>> run_alone(Step step, const Plan& plan, Backend& backend) {
  std::vector<std::shared_ptr<std::byte>> memory;
  std::vector<std::byte*> buffers;
  for (std::vector<View>* side : {&step.inputs, &step.outputs}) {
    for (View& view : *side) {
      const size_t count = plan.buffers[view.buffer].bytes / size_of(view.dtype);
      view.buffer = static_cast<int>(buffers.size());
      view.constant = false;
      std::byte* const data =
          buffers.emplace_back(memory.emplace_back(allocate_aligned(count * view.element_bytes())).get());
      std::fill_n(data, count * view.element_bytes(), std::byte{0});
      for (size_t i = 0; view.dtype == DType::Float32 && i < count; ++i) {
        const BFloat16 value(random_float(view.buffer, i) - 0.25F);
        if (view.narrow) reinterpret_cast<BFloat16*>(data)[i] = value;
        if (!view.narrow) reinterpret_cast<float*>(data)[i] = static_cast<float>(value);
      }
    }
  }
  const std::unique_ptr<Kernel> kernel = backend.compile(step);
  const std::shared_ptr<std::byte> scratch = allocate_aligned(kernel->scratch_bytes());
  const Frame frame{buffers, {}, scratch.get()};
  kernel->run(frame);
  std::vector<std::vector<float>> results;
  for (const View& view : step.outputs) {
    std::vector<float>& result = results.emplace_back(view.dtype == DType::Float32 ? view.size() : 0);
    for (size_t i = 0; i < result.size(); ++i) {
      result[i] = view.narrow ? static_cast<float>(frame.data<BFloat16>(view)[i]) : frame.data<float>(view)[i];
    }
  }
  return results;
}

bool are_same(const std::vector<float>& got, const std::vector<float>& wide, bool narrow) {
  return std::ranges::equal(
      got, wide, [&](float a, float b) { return std::isnan(b) ? std::isnan(a) : a == (narrow ? rounded(b) : b); });
}

int make_narrow(Step& step, const Backend& backend, bool inputs, bool outputs) {
  for (int i = 0; inputs && i < std::ssize(step.inputs); ++i) {
    step.inputs[i].narrow = step.inputs[i].dtype == DType::Float32 && backend.reads_narrow(step, i);
  }
  for (int i = 0; outputs && i < std::ssize(step.outputs); ++i) {
    step.outputs[i].narrow = step.outputs[i].dtype == DType::Float32 && backend.writes_narrow(step, i);
  }
  return static_cast<int>(std::ranges::count_if(step.inputs, &View::narrow) +
                          std::ranges::count_if(step.outputs, &View::narrow));
}

}  // namespace

std::unique_ptr<Backend> in_bfloat16(ThreadPool& pool) { return cpu::make_backend(pool, cpu::Precision::BFloat16); }

void round_feeds(Trial& trial) {
  for (auto& [name, feed] : trial.feeds) {
    for (float& x : feed.values<float>()) x = rounded(x);
  }
}

Plan plan_in_bfloat16(const Trial& trial, const Optimizations& optimizations) {
  ThreadPool pool(1);
  const Program program = prepare(extract_program(trial.fetches, trial.targets), /*split=*/false, {});
  return make_plan(program, {{kBatch, trial.batch}}, *in_bfloat16(pool), optimizations);
}

int expect_same_when_narrow(const Trial& trial, int threads) {
  const Plan plan = plan_in_bfloat16(trial, {.reuse_memory = false, .band = false, .narrow = false});
  ThreadPool pool(threads);
  const std::unique_ptr<Backend> backend = in_bfloat16(pool);
  int tried = 0;
  for (const Step& wide : plan.steps) {
    if (std::ranges::any_of(wide.inputs, [](const View& view) { return view.live.has_value(); })) continue;
    std::vector<std::vector<float>> expected;
    for (const auto& [inputs, outputs] : {std::pair(true, false), {false, true}, {true, true}}) {
      Step step = wide;
      const int count = make_narrow(step, *backend, inputs, outputs);
      if (count == 0) continue;
      if (inputs && outputs) tried += count;
      if (expected.empty()) expected = run_alone(wide, plan, *backend);
      const std::vector<std::vector<float>> got = run_alone(step, plan, *backend);
      for (size_t i = 0; i < got.size(); ++i) {
        EXPECT_TRUE(are_same(got[i], expected[i], step.outputs[i].narrow))
            << describe(step) << ", narrow inputs " << inputs << ", narrow outputs " << outputs;
      }
    }
  }
  return tried;
}

}  // namespace bivy::testing
