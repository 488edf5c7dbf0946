#include "exec/function.h"

#include <algorithm>

#include "base/range.h"
#include "base/text.h"
#include "compile/passes.h"
#include "exec/collectives.h"
#include "graph/primitives/primitive.h"
#include "net/group.h"

namespace bivy::exec {
namespace {

/// Enough for the lengths that batches of text are trimmed to.
constexpr size_t kMostPlans = 64;

Type type_of(const Tensor& tensor) { return {tensor.dtype(), shape_of(tensor.shape())}; }

const Tensor& feed(const TensorMap& feeds, const std::string& name) {
  const auto found = feeds.find(name);
  if (found == feeds.end()) throw InputError("the graph needs the input {}, which was not given.", quote(name));
  return found->second;
}

}  // namespace

struct Function::Compiled {
  int64_t batch = 0;
  std::vector<Extents> feed_shapes;
  std::vector<std::optional<int64_t>> measured;
  Plan plan;
  std::vector<std::unique_ptr<Kernel>> kernels;
  std::vector<size_t> collectives_needed;
  size_t scratch_bytes = 0;
  std::vector<std::byte*> buffers;
  std::vector<int64_t> live_lengths;
  std::vector<Tensor> results;
};

Function::Function(const std::vector<Value>& fetches, const std::vector<Value>& targets, const Environment& environment)
    : environment_(environment),
      program_(prepare(extract_program(fetches, targets), split(), environment.optimizations, environment.numerics)) {
  if (split()) collectives_ = std::make_unique<Collectives>(*environment.group);
  for (const int id : program_.nodes()) {
    const Node& node = program_.graph.node(id);
    if (node.op == Op::Input) inputs_.emplace_back(node.get<std::string>("name"), node.types[0]);
  }
  if (!fetches.empty() || !targets.empty()) find_measures((fetches.empty() ? targets : fetches)[0].graph());
}

// The gradient of sum(x), for one, needs x's shape and nothing else of it.
void Function::find_measures(const Graph& source) {
  for (int id = 0; id < source.size(); ++id) {
    const Node& node = source.node(id);
    for (size_t axis = 0; node.op == Op::Input && axis < node.types[0].shape.size(); ++axis) {
      const std::optional<std::string> dimension = node.types[0].shape[axis].name();
      const auto tells = [&](const auto& input) { return std::ranges::count(input.second.shape, Dim(*dimension)) > 0; };
      if (!dimension || std::ranges::any_of(inputs_, tells) || (split() && dimension == kBatch)) continue;
      measures_.push_back({node.get<std::string>("name"), axis, *dimension});
    }
  }
}

std::optional<int64_t> Function::Measure::length_in(const TensorMap& feeds) const {
  const auto found = feeds.find(input);
  if (found == feeds.end() || axis >= found->second.shape().size()) return std::nullopt;
  return found->second.shape()[axis];
}

Function::~Function() = default;

bool Function::split() const { return environment_.group != nullptr && environment_.group->size() > 1; }

const Plan& Function::plan() const {
  BIVY_CHECK(!plans_.empty());
  return plans_.front().plan;
}

Bindings Function::lengths_in(const TensorMap& feeds, int64_t batch) const {
  Bindings lengths;
  if (split()) {
    const Range own = environment_.group->partition().share(batch, environment_.group->rank());
    lengths = {{kBatch, batch}, {kOwnRows, own.size()}, {kRowsBefore, own.begin}};
  }
  for (const auto& [name, type] : inputs_) {
    const Extents& given = feed(feeds, name).shape();
    for (size_t axis = 0; axis < std::min(given.size(), type.shape.size()); ++axis) {
      if (const std::optional<std::string> dimension = type.shape[axis].name())
        lengths.emplace(*dimension, given[axis]);
    }
  }
  if (batch > 0) lengths.emplace(kBatch, batch);  // a step may need the batch's length and none of its contents
  for (const Measure& measure : measures_) {
    if (const std::optional<int64_t> length = measure.length_in(feeds)) lengths.emplace(measure.dimension, *length);
  }
  for (const auto& [name, type] : inputs_) {
    const Type given = type_of(feed(feeds, name));
    if (const Type needed{type.dtype, substitute(type.shape, lengths)}; given != needed) {
      throw InputError("the input {} must be {}, here {}, but is {}.", quote(name), to_string(type), to_string(needed),
                       to_string(given));
    }
  }
  return lengths;
}

Function::Compiled& Function::compiled_for(const TensorMap& feeds, int64_t batch, Profile* profile) {
  const auto fits = [&](const Compiled& compiled) {
    const auto same = [&](const auto& input, const Extents& shape) {
      const Tensor& given = feed(feeds, input.first);
      return given.dtype() == input.second.dtype && given.shape() == shape;
    };
    const auto now = [&](const Measure& measure) { return measure.length_in(feeds); };
    return compiled.batch == batch && std::ranges::equal(inputs_, compiled.feed_shapes, same) &&
           std::ranges::equal(measures_, compiled.measured, {}, now);
  };
  if (const auto known = std::ranges::find_if(plans_, fits); known != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, known);
    return plans_.front();
  }
  if (profile != nullptr) profile->forget_plans();
  profiled(profile, Profile::Kind::Other, "compile", [&] { compile(feeds, batch); });
  return plans_.front();
}

void Function::compile(const TensorMap& feeds, int64_t batch) {
  Compiled compiled{.batch = batch};
  for (const auto& [name, type] : inputs_) compiled.feed_shapes.push_back(feed(feeds, name).shape());
  for (const Measure& measure : measures_) compiled.measured.push_back(measure.length_in(feeds));
  compiled.plan = make_plan(program_, lengths_in(feeds, batch), environment_.backend, environment_.optimizations,
                            environment_.variables);
  compiled.collectives_needed = collectives_needed(compiled.plan);
  for (const Step& step : compiled.plan.steps) {
    if (step.is_collective() && !split()) {
      throw InputError("{} needs a group of workers.", primitive(std::get<Node>(step.work).op).name);
    }
    compiled.kernels.push_back(step.is_collective() ? collectives_->kernel(step, batch)
                                                    : environment_.backend.compile(step));
    compiled.scratch_bytes = std::max(compiled.scratch_bytes, compiled.kernels.back()->scratch_bytes());
  }
  compiled.buffers.resize(compiled.plan.buffers.size());
  compiled.live_lengths.resize(compiled.plan.live_lengths);
  if (plans_.size() == kMostPlans) plans_.pop_back();
  plans_.emplace_front(std::move(compiled));
}

int64_t Function::growth_for(const TensorMap& feeds, int64_t batch, int64_t room, Profile* profile) {
  const int64_t held = bytes_held();
  const int64_t most = held + std::max<int64_t>(room, 0);
  environment_.optimizations.most_arena_bytes = most - (most / 64);  // kernels need some scratch too
  const Compiled& compiled = compiled_for(feeds, batch, profile);
  return std::max<int64_t>(static_cast<int64_t>(compiled.plan.arena_bytes + compiled.scratch_bytes) - held, 0);
}

void Function::make_room(const Compiled& compiled) {
  const size_t needed = compiled.plan.arena_bytes + compiled.scratch_bytes;
  if (needed <= memory_bytes_) return;
  for (Compiled& each : plans_) each.results.clear();
  memory_.reset();  // first, since there may be no room for both
  memory_bytes_ = 0;
  memory_ = allocate_aligned(needed);
  memory_bytes_ = needed;
}

void Function::bind(Compiled& compiled, const TensorMap& feeds) const {
  const auto address = [&](const Buffer& buffer) {
    if (buffer.kind == Buffer::Kind::Temporary) return memory_.get() + buffer.offset;
    if (buffer.kind == Buffer::Kind::Constant) return buffer.constant.bytes().data();
    if (buffer.kind == Buffer::Kind::Feed) {
      std::byte* const data = feed(feeds, buffer.name).bytes().data();
      if (std::less_equal()(memory_.get(), data) && std::less()(data, memory_.get() + memory_bytes_)) {
        throw InputError(
            "the input {} is a result of this function's last run, which this run overwrites. Clone it first.",
            quote(buffer.name));
      }
      return data;
    }
    const Variable& declared = program_.graph.variables().at(buffer.name);
    const auto found = environment_.variables.find(buffer.name);
    if (found == environment_.variables.end() || found->second.dtype() != declared.dtype ||
        found->second.shape() != declared.shape) {
      throw InputError("the variable {} needs a value of {}.", quote(buffer.name),
                       to_string(Type{declared.dtype, shape_of(declared.shape)}));
    }
    return found->second.bytes().data();
  };
  std::ranges::transform(compiled.plan.buffers, compiled.buffers.begin(), address);
}

void Function::run_steps(Compiled& compiled, const Frame& frame, Profile* profile) {
  for (size_t at = 0; at < compiled.kernels.size(); ++at) {
    const Step& step = compiled.plan.steps[at];
    if (collectives_) collectives_->finish(compiled.collectives_needed[at], profile);
    const auto begin = profile == nullptr ? Profile::Clock::time_point() : Profile::Clock::now();
    compiled.kernels[at]->run(frame);
    if (profile != nullptr && !step.is_collective()) profile->record(step, begin);
  }
  if (collectives_) collectives_->finish(compiled.collectives_needed.back(), profile);
}

const std::vector<Tensor>& Function::run(const TensorMap& feeds, int64_t batch, Profile* profile) {
  Compiled& compiled = compiled_for(feeds, batch, profile);
  make_room(compiled);
  bind(compiled, feeds);
  const Frame frame{compiled.buffers, compiled.live_lengths, memory_.get() + compiled.plan.arena_bytes};
  const auto reset = [profile](Collectives* collectives) { collectives->reset(profile); };
  const std::unique_ptr<Collectives, decltype(reset)> however_it_ends(collectives_.get(), reset);
  run_steps(compiled, frame, profile);

  if (std::ranges::any_of(compiled.plan.fetches, [](const View& view) { return view.live.has_value(); })) {
    compiled.results.clear();
  }
  for (size_t i = compiled.results.size(); i < program_.fetches.size(); ++i) {
    const View& view = compiled.plan.fetches[i];
    const Tensor whole(view.dtype, view.shape, std::shared_ptr<std::byte>(memory_, frame.data(view)));
    compiled.results.push_back(view.live ? whole.slice_rows(0, frame.count(view, 0, 1)) : whole);
  }
  return compiled.results;
}

}  // namespace bivy::exec
