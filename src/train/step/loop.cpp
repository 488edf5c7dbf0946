#include "train/step/loop.h"

#include <nlohmann/json.hpp>

#include <cstdlib>

#include "base/core_time.h"
#include "base/limits.h"
#include "cpu/backend.h"
#include "train/step/keyed_store.h"
#include "train/step/profiler.h"
#include "train/step/recorder.h"
#include "train/step/server_store.h"
#include "train/step/settings.h"
#include "train/step/short_batches.h"
#include "train/step/strategy/strategy.h"
#include "train/step/validator.h"
#include "xla/backend.h"

namespace bivy::train {
namespace {

using Clock = std::chrono::steady_clock;

// The same on every worker, or their copies of the model would drift apart.
cpu::Precision agreed_precision(const GroupContext& context) {
  const bool lacking = context.group.any(!cpu::has_bfloat16() && std::getenv("BIVY_EMULATE_BF16") == nullptr);
  if (lacking && context.group.rank() == 0) {
    context.coordinator.send(Note{"A worker's CPU has no bf16 instructions, so this run uses fp32."});
  }
  return lacking ? cpu::Precision::Float32 : cpu::Precision::BFloat16;
}

std::unique_ptr<Backend> backend_for(const GroupContext& context, bool wants_bfloat16) {
  if (context.device) return xla::make_backend(cpu::make_backend(context.pool), {context.device, wants_bfloat16});
  return cpu::make_backend(context.pool, wants_bfloat16 ? agreed_precision(context) : cpu::Precision::Float32);
}

std::unique_ptr<StateStore> store_for(const GroupContext& context, const Assignment& assignment,
                                      const StateStore::Context& of_store) {
  const StepSettings& settings = assignment.settings;
  const ServerSettings& servers = settings.servers;
  if (servers.count == 0 && keyed::tables_in(of_store.model).empty()) return std::make_unique<StateStore>(of_store);
  if (servers.count == 0) {
    const keyed::Tables::Settings tables{of_store.model, assignment.model.key_policies, settings.learner.optimizer,
                                         settings.learner.seed};
    const int64_t in_validation = models::Forward::kMostRows * context.group.size();
    return std::make_unique<KeyedStore>(of_store, tables, std::max(settings.feed.order.batch, in_validation));
  }
  auto store = std::make_unique<ServerStore>(of_store, servers, context.pairs);
  if (store->is_idle()) {
    context.coordinator.send(
        Note{"The servers are idle: the model has no large or sparse table that it only looks up."});
  }
  return store;
}

std::unique_ptr<Strategy> strategy_of(const StrategySettings& strategy, const Strategy::Setting& setting) {
  switch (strategy.kind) {
    case StrategySettings::Kind::Lockstep:
      return lockstep_strategy(setting);
    case StrategySettings::Kind::Tickets:
      return ticket_strategy(setting);
    case StrategySettings::Kind::Average:
      return average_strategy(setting, strategy.local_steps);
    case StrategySettings::Kind::AllReduce:
      break;
  }
  return all_reduce_strategy(setting);
}

class Loop {
 public:
  Loop(Assignment& assignment, const GroupContext& context)
      : settings_(assignment.settings),
        timetable_(settings_.timetable),
        generation_(context.generation),
        is_balanced_(!context.order.share_weights.empty()),
        coordinator_(context.coordinator),
        group_(context.group),
        replica_(context.replica),
        progress_(replica_.progress),
        model_(assignment.model),
        parameters_(model_.parameters()),
        backend_(backend_for(context, settings_.wants_bfloat16)),
        feed_(settings_.feed, timetable_, model_,
              data::Cache(context.paths.rows(), context.order.rows, &context.copies),
              kind_of(model_).inputs_maker(assignment.job, model_, context.paths.rows()), group_.partition()) {
    const Train& order = context.order;
    keep_statistics_on_short_batches(model_.graph, settings_.too_few_rows);
    store_ = store_for(context, assignment, {replica_, *backend_, model_.graph, timetable_.keeps_best()});
    model_.graph = store_->graph();
    if (order.source < 0) store_->restore(Start(context.paths, order));
    strategy_ = strategy_of(settings_.strategy, {model_, settings_.learner, replica_, feed_, *backend_, group_,
                                                 store_->servers(), store_->working_rows()});
    store_->find_weights();
    const bool validates = !order.valid_rows.empty();
    if (settings_.is_warm_start && validates && order.source < 0 && progress_.step == 0) {
      // The start is scored, so that weights which do worse are never the run's best.
      store_->init_moving_averages();
      replica_.owes_validation = true;
    }
    store_->catch_up(order, strategy_->state(), group_);
    advance_.at_rest = store_->starts_at_rest(order);
    if (validates) {
      data::Cache rows(context.paths.rows(), order.valid_rows, &context.copies);
      validator_.emplace(model_, *store_, std::move(rows), *backend_, group_, context.paths.rows());
    }
    // No worker may still be loading a checkpoint when the first one saves another.
    group_.barrier();
    if (settings_.profiles) profiler_.emplace(context.paths, context.pool, group_.rank());
    if (group_.rank() == 0) recorder_.emplace(settings_.checkpoints, context, timetable_, *store_);
  }

  void run() {
    try {
      take_steps();
    } catch (const PeerError&) {
      backend_->settle();
      throw;
    }
    backend_->settle();
    if (!recorder_) return;
    recorder_->finish(timetable_.is_spent(progress_) ? Phase::Done : Phase::Stopped);
  }

  /// For a dry run, whose few steps are all on one batch.
  void measure() {
    std::vector<double> seconds;
    for (Clock::time_point start = Clock::now(); !timetable_.is_spent(progress_);) {
      const int64_t last = timetable_.next_rest(progress_.step);
      strategy_->advance({last, last}, advance_, nullptr);
      check_in();
      if (advance_.losses.empty()) continue;
      const std::chrono::duration<double> taken = Clock::now() - std::exchange(start, Clock::now());
      // The first step makes the plan.
      if (progress_.step > 0 || std::ssize(advance_.losses) == last) {
        seconds.push_back(taken.count() / static_cast<double>(advance_.losses.size()));
      }
      progress_.step += std::ssize(advance_.losses);
    }
    if (group_.rank() != 0) return;
    std::ranges::sort(seconds);
    const StepCost cost = strategy_->cost();
    coordinator_.send(
        Estimate{.parameters = parameters_,
                 .batch = timetable_.rows_of(1),
                 .workers = group_.size(),
                 .state_bytes = cost.state_bytes,
                 .step_bytes = cost.step_bytes,
                 .sent_bytes = cost.sent_bytes + (progress_.server_bytes / progress_.step / group_.size()),
                 .step_seconds = seconds[seconds.size() / 2]});
  }

 private:
  void take_steps() {
    if (replica_.owes_validation) validate();
    check_in();
    while (!is_over()) {
      advance();
      if (profiler_) profiler_->end_step(is_over());
    }
    if (profiler_) finish_profile();
    // A run may be resumed only to end where it already is.
    const bool is_validated = progress_.valid_step == progress_.step || validated_step_ == progress_.step;
    if (timetable_.finished(progress_) && validator_ && !timetable_.stops_early() && !is_validated) validate();
  }

  bool is_over() const { return timetable_.is_spent(progress_) || (stopping_ && advance_.at_rest); }

  void advance() {
    using exec::profiled;
    using enum exec::Profile::Kind;
    exec::Profile* const profile = profiler_ ? &profiler_->profile() : nullptr;
    const int64_t rest_at = recorder_ && !stopping_ ? recorder_->next_checkpoint() : 0;
    strategy_->advance({timetable_.next_rest(progress_.step), std::max(rest_at, progress_.step)}, advance_, profile);
    for (const float loss : advance_.losses) count_step(loss);
    if (replica_.owes_validation) profiled(profile, Other, "validation", [&] { validate(); });
    if (recorder_) {
      const Clock::time_point start = Clock::now();
      profiled(profile, Other, "metrics and checkpoints", [&] { recorder_->end_step(advance_.at_rest); });
      saving_ += Clock::now() - start;
    }
    report_pace();
    check_in();
  }

  void count_step(double loss) {
    progress_.rows += timetable_.rows_of(++progress_.step);
    replica_.owes_validation = timetable_.validates_after(progress_.step);
    if (recorder_) recorder_->check_loss(loss);
    if (progress_.step == 1 || progress_.step % settings_.log_every == 0 || timetable_.finished(progress_)) {
      replica_.remember(MetricsLine::of_loss(position(), loss));
    }
  }

  MetricsLine::Position position() const {
    return {progress_.step, timetable_.epoch_of(progress_.step), progress_.rows, group_.size()};
  }

  Pace pace_so_far() const {
    using Seconds = std::chrono::duration<double>;
    const Seconds network = group_.time_waited() + store_->time_waited();
    return {.seconds = Seconds(Clock::now().time_since_epoch()).count(),
            .network = network.count(),
            .input = Seconds(feed_.time_waited()).count(),
            .saving = saving_.count(),
            .on_core = Seconds(time_on_core()).count(),
            .without_core = Seconds(time_without_core()).count(),
            .steps = progress_.step};
  }

  // It leaves half of the free memory alone.
  double room_to_grow() const {
    const auto spare = static_cast<double>(free_memory(settings_.learner.memory.granted)) / 2;
    return 1 + (spare / static_cast<double>(std::max<int64_t>(strategy_->cost().step_bytes, 1)));
  }

  // The coordinator shows a note only once.
  void note_thrift() const {
    const StepCost cost = strategy_->cost();
    if (cost.passes > settings_.learner.parts) {
      coordinator_.send(Note{"To fit in memory, each batch runs in parts, which add up to the same update."});
    }
    if (cost.recomputes) {
      coordinator_.send(Note{"To fit in memory, a step computes some values twice. More --memory would be faster."});
    }
  }

  // From the end of the first step, which compiles.
  void report_pace() {
    const std::chrono::duration<double> now = Clock::now().time_since_epoch();
    if (paced_ && now.count() - paced_->seconds < Pace::kSecondsBetween && !is_over()) return;
    note_thrift();
    const Pace so_far = pace_so_far();
    if (paced_) {
      Pace latest = so_far;
      latest -= *paced_;
      if (is_balanced_) latest.room_to_grow = room_to_grow();
      coordinator_.send(Paced{generation_, latest});
    }
    paced_ = so_far;
  }

  void finish_profile() {
    profiler_->save_events();
    if (recorder_) coordinator_.send(ProfileTable{profiler_->profile().table()});
    profiler_.reset();
    if (timetable_.is_spent(progress_)) group_.barrier();
  }

  // Only the first worker stops. The others wait for it in the next step, until they are halted or dismissed.
  void check_in() { stopping_ = (coordinator_.check_in() && recorder_) || stopping_; }

  void validate() {
    const models::Metrics metrics = validator_->run([this] { check_in(); });
    if (recorder_) recorder_->check_validation(metrics);
    Progress recorded = progress_;
    if (timetable_.record(recorded, metrics) && timetable_.keeps_best()) store_->keep_best();
    progress_ = recorded;
    replica_.remember(MetricsLine::of_validation(position(), metrics.to_json()));
    replica_.owes_validation = false;
    validated_step_ = progress_.step;
    if (recorder_) recorder_->await_review();
  }

  const StepSettings& settings_;
  const Timetable& timetable_;
  int64_t generation_;
  bool is_balanced_;
  const CoordinatorLink& coordinator_;
  net::Group& group_;
  Replica& replica_;
  Progress& progress_;
  /// Its graph is the store's.
  models::Model& model_;
  int64_t parameters_;
  std::unique_ptr<Backend> backend_;
  Feed feed_;
  std::unique_ptr<StateStore> store_;
  std::unique_ptr<Strategy> strategy_;
  Strategy::Advance advance_;
  std::optional<Validator> validator_;
  std::optional<Recorder> recorder_;
  std::optional<Profiler> profiler_;
  bool stopping_ = false;
  std::optional<int64_t> validated_step_;
  std::chrono::duration<double> saving_{};
  std::optional<Pace> paced_;
};

}  // namespace

void run_steps(const GroupContext& context) {
  Assignment assignment(context.order);
  if (!context.order.share_weights.empty()) context.group.set_partition(BatchPartition(context.order.share_weights));
  Loop loop(assignment, context);
  if (assignment.settings.is_dry_run) {
    loop.measure();
  } else {
    loop.run();
  }
}

}  // namespace bivy::train
