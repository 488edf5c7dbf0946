#include "train/step/learner.h"

#include <algorithm>

#include "compile/program.h"
#include "models/forward.h"
#include "models/network.h"
#include "net/group.h"
#include "nn/batch_parts.h"

namespace bivy::train {
namespace {

/// The same on every worker, whatever its share.
Extents shapes_of(const data::Batch& batch) {
  Extents lengths = {batch.global_rows};
  for (const auto& [name, rows] : batch.rows)
    lengths.insert(lengths.end(), rows.shape().begin() + 1, rows.shape().end());
  return lengths;
}

bool is_same_in_parts(const bivy::Value& loss) {
  const optim::RowUse use = optim::row_use(loss);
  const Graph& graph = loss.graph();
  const auto changes_buffer = [&](int id) { return graph.node(id).op == Op::Assign; };
  return !use.mixing_layer && !use.batch_norm && !models::fixed_batch(graph) &&
         std::ranges::none_of(graph.ancestors({&loss, 1}), changes_buffer);
}

}  // namespace

Learner::Learner(const models::Model& model, const LearnerSettings& settings, TensorMap& variables, Backend& backend,
                 net::Group& group, const std::function<bool(const std::string&)>& stays_on_host)
    : settings_(settings),
      loss_(model.graph.output(kLoss)),
      environment_{backend, variables, &group, {}, settings.numerics},
      group_(group),
      variables_(variables),
      parts_(settings.parts) {
  if (parts_ == 1) {
    whole_.emplace(std::vector{loss_}, std::vector{settings.optimizer.minimize(loss_)}, environment_);
  } else {
    compile_parts();
  }
  settings_.memory.require(bytes_of_lacking_variables(), "the state of the model and its optimizer");
  add_variables();
  TensorMap left_alone = variables_;
  std::erase_if(left_alone, [&](const auto& variable) {
    return before_.contains(variable.first) || (stays_on_host && stays_on_host(variable.first));
  });
  backend.keep(left_alone, "");
}

void Learner::compile_parts() {
  using Values = std::vector<bivy::Value>;
  const optim::Accumulation accumulation = settings_.optimizer.accumulate(loss_);
  add_.emplace(Values{}, Values{accumulation.add}, environment_);
  count_.emplace(Values{}, Values{accumulation.count}, environment_);
  apply_.emplace(Values{accumulation.apply}, Values{}, exec::Environment{environment_.backend, variables_});
  const Program applying = extract_program({accumulation.apply}, {});
  for (const auto& [name, value] : extract_program({}, {accumulation.count, accumulation.add}).updates) {
    if (applying.updates.contains(name)) {
      sums_.push_back(name);
    } else {
      before_.try_emplace(name);
    }
  }
}

void Learner::add_variables() {
  initialize(loss_.graph(), settings_.seed, variables_);
  for (auto& [name, copy] : before_) copy = variables_.at(name).clone();
}

int64_t Learner::bytes_of_lacking_variables() const {
  int64_t bytes = 0;
  for (const auto& [name, variable] : loss_.graph().variables()) {
    if (!variables_.contains(name))
      bytes += element_count(variable.shape) * static_cast<int64_t>(size_of(variable.dtype));
  }
  return bytes;
}

int64_t Learner::growth_with(int64_t parts, const data::Batch& batch, int64_t room, exec::Profile* profile) {
  if (parts == 1) return whole_->growth_for(batch.rows, batch.global_rows, room, profile);
  if (!apply_) compile_parts();
  int64_t growth = bytes_of_lacking_variables() - (whole_ ? whole_->bytes_held() : 0);
  growth += apply_->growth_for({}, 0, room - growth, profile);
  for (exec::Function* function : {&*count_, &*add_}) {
    int64_t most = 0;
    for (const BatchPart& part : cut(batch, parts)) {
      most = std::max(most, function->growth_for(part.rows, part.global_rows, room - growth, profile));
    }
    growth += most;
  }
  return growth;
}

void Learner::fit_in_memory(const data::Batch& batch, exec::Profile* profile) {
  struct Choice {
    /// Beyond the room, on the worker that has least.
    int64_t excess = INT64_MAX;
    int64_t parts = 1;
    int64_t growth = 0;
  };
  const int64_t room = settings_.memory.room();
  Choice best;
  for (int64_t parts = parts_;; parts *= 2) {
    Choice choice{.parts = parts, .growth = growth_with(parts, batch, room, profile)};
    choice.excess = choice.growth > 0 ? choice.growth - room : 0;
    if (group_.size() > 1) {
      group_.all_reduce(std::as_writable_bytes(std::span(&choice.excess, 1)), DType::Int64, net::Reduction::Max);
    }
    if (choice.excess < best.excess) best = choice;
    const bool can_be_cut = settings_.may_add_parts && parts < batch.global_rows / group_.partition().total_weight();
    if (best.excess <= 0 || !can_be_cut || !is_same_in_parts(loss_)) break;
  }
  settings_.memory.require(best.growth, "the smallest form of a step");
  if (best.parts > 1 && whole_) {
    whole_.reset();
    add_variables();
  }
  parts_ = best.parts;
}

double Learner::step(const data::Batch& batch, exec::Profile* profile) {
  if (fitted_shapes_.insert(shapes_of(batch)).second) fit_in_memory(batch, profile);
  if (whole_) return whole_->run(batch.rows, batch.global_rows, profile)[0].at(0);
  for (const auto& [name, copy] : before_) std::ranges::copy(variables_.at(name).bytes(), copy.bytes().begin());
  try {
    run_parts(*count_, batch, profile);
    restore_before();
    run_parts(*add_, batch, profile);
    return apply_->run({}, 0, profile)[0].at(0);
  } catch (const PeerError&) {
    restore_before();
    for (const std::string& name : sums_) variables_.erase(name);
    throw;
  }
}

StepCost Learner::cost() const { return cost_of(variables_, (whole_ ? whole_ : add_)->plan(), passes_, group_.size()); }

void Learner::restore_before() {
  for (const auto& [name, copy] : before_) std::ranges::copy(copy.bytes(), variables_.at(name).bytes().begin());
}

std::vector<BatchPart> Learner::cut(const data::Batch& batch, int64_t parts) const {
  return parts_of(batch.rows, batch.global_rows, group_.partition(), group_.rank(), parts);
}

void Learner::run_parts(exec::Function& function, const data::Batch& batch, exec::Profile* profile) {
  const std::vector<BatchPart> parts = cut(batch, parts_);
  passes_ = std::ssize(parts);
  const auto count_rows_from = [this](int64_t row) {
    if (variables_.contains(optim::kFirstRow)) variables_.at(optim::kFirstRow).values<int64_t>()[0] = row;
  };
  for (const BatchPart& part : parts) {
    count_rows_from(part.shift);
    function.run(part.rows, part.global_rows, profile);
  }
  count_rows_from(0);  // every worker's state is the same between steps
}

}  // namespace bivy::train
