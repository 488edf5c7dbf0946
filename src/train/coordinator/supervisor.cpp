#include "train/coordinator/supervisor.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <exception>
#include <set>
#include <utility>

#include "base/text.h"
#include "models/model.h"
#include "train/coordinator/balancer.h"
#include "train/coordinator/recovery.h"
#include "train/coordinator/reviews.h"
#include "train/coordinator/stragglers.h"
#include "train/options/job_file.h"
#include "train/protocol/timetable.h"
#include "train/run/checkpoints.h"
#include "train/run/model_store.h"

namespace bivy::train {
namespace {

constexpr Seconds kTickPeriod = std::chrono::milliseconds(20);
constexpr Seconds kLongReview{5};
/// How long a job that has failed tries to save a checkpoint.
constexpr Seconds kLongestLastSave = std::chrono::minutes(30);

/// Writing or reading the state keeps a worker busy while the others wait, so a large model is allowed longer.
Seconds time_to_be_stuck(const RunPlan& plan) {
  constexpr double kStateBytesPerNumber = 12;
  constexpr double kSlowestBytesPerSecond = 10e6;
  const models::Model model = model_of(plan);
  // How large a keyed table will grow is not known.
  constexpr int64_t kKeyedNumbers = 500'000'000;
  int64_t numbers = keyed::tables_in(model.graph).empty() ? 0 : kKeyedNumbers;
  for (const auto& [name, variable] : model.graph.variables()) numbers += element_count(variable.shape);
  return std::chrono::minutes(1) +
         Seconds(static_cast<double>(numbers) * kStateBytesPerNumber / kSlowestBytesPerSecond);
}

class Supervisor {
 public:
  Supervisor(WorkerPool& pool, Train order, Supply* supply, RunFolder& folder, const Observer& observer,
             Reporter& reporter, Outcome& outcome)
      : pool_(pool),
        order_(std::move(order)),
        job_(job_from_string(order_.plan.job)),
        supply_(supply),
        folder_(folder),
        paths_(folder.paths()),
        observer_(observer),
        reporter_(reporter),
        outcome_(outcome),
        checkpoints_(paths_.checkpoints()),
        models_(paths_),
        committed_(outcome.progress),
        settings_{.wanted = pool.wanted(),
                  .fewest = pool.fewest(),
                  .servers = pool.servers(),
                  .committed_step = committed_.step,
                  .rows_come_in_stretches = supply != nullptr,
                  .stuck_after = time_to_be_stuck(order_.plan),
                  .patience = pool.patience()},
        recovery_(settings_, pool.ids()) {
    checkpoints_.clear(committed_.step);  // those were damaged or unfinished
    rewind_metrics();
    order_.is_reviewed = observer.review != nullptr;
    if (const std::optional<Balancer::Settings> balancing = balancer_settings(job_)) balancer_.emplace(*balancing);
  }

  void run() {
    while (!recovery_.has_ended() && !outcome_.estimate) {
      if (observer_.wants_stop() && !std::exchange(is_stopping_, true)) {
        observer_.note("Stopping, after a checkpoint.");
        handle(event::StopRequested{});
      }
      if (failure_ && (groups_failed_since_ > 1 || pool_.now() - failed_at_ > kLongestLastSave)) break;
      if (recovery_.state() == Recovery::State::AwaitingRows && !is_stopping_) look_for_rows();
      answer_reviews();
      tick();
      if (!recovery_.has_ended()) listen();
      reporter_.refresh(outcome_.progress);
    }
    finish();
  }

 private:
  void finish() {
    if (failure_) std::rethrow_exception(failure_);
    metrics_->sync();
    if (recovery_.state() == Recovery::State::Unsaved) {
      outcome_.progress = committed_;
      throw Interrupted("stopped with no worker left to save a checkpoint.");
    }
    outcome_.stopped = recovery_.state() == Recovery::State::Stopped && !is_ended_by_review_;
  }

  void answer_reviews() {
    while (const std::optional<Reviews::Answer> answer = reviews_.next_answer(is_stopping_)) {
      if (answer->ends_training) {
        is_stopping_ = is_ended_by_review_ = true;
        handle(event::StopRequested{});
      }
      pool_.send(answer->worker, {kReviewed, std::to_string(answer->step)});
      // Workers that have all waited long would pass for a deadlock, until their next pulses.
      if (pool_.now() - ticked_at_ > kLongReview) ticked_at_ = pool_.now() + kLongReview;
    }
  }

  void rewind_metrics() {
    reporter_.rewind();
    metrics_.emplace(paths_.metrics(), committed_.step, [this](std::string_view line) { reporter_.add_metrics(line); });
  }

  void look_for_rows() {
    const Supply::State state = supply_->advance(order_, outcome_.progress);
    if (state == Supply::State::Ready) {
      handle(event::RowsReady{});
    } else if (state == Supply::State::Ended) {
      models_.finish_stream();
      handle(event::RowsEnded{});
    }
  }

  // A tick looks at every worker, so a large job must not have one for each message.
  void tick() {
    const bool is_too_soon = reviews_.is_waiting() || pool_.now() - ticked_at_ < kTickPeriod;
    if (recovery_.state() != Recovery::State::BetweenGroups && is_too_soon) return;
    ticked_at_ = pool_.now();
    handle(event::Tick{});
    if (balancer_) send_to_all(balancer_->due_for_probe(ticked_at_), pack(Order(Probe{})));
  }

  void handle(const event::Any& event) {
    for (const action::Any& decided : recovery_.handle(event, pool_.now())) {
      std::visit([this](const auto& one) { carry_out(one); }, decided);
    }
  }

  // What the workers say.

  /// A worker's own failure ends the job, once those that are left have saved the state.
  std::optional<WorkerPool::News> poll() {
    try {
      return pool_.poll();
    } catch (const Divergence&) {
      throw;  // the state is spoilt
    } catch (const Error&) {
      if (!failure_) {
        failure_ = std::current_exception();
        failed_at_ = pool_.now();
        is_stopping_ = true;
        handle(event::JobFailed{});
      }
      return std::nullopt;
    }
  }

  void listen() {
    std::optional<WorkerPool::News> news = poll();
    if (!news) return;
    if (balancer_ && news->kind != WorkerPool::News::Kind::Replied) balancer_->forget(news->worker);
    if (news->kind == WorkerPool::News::Kind::Joined) {
      handle(event::Joined{news->worker});
    } else if (news->kind == WorkerPool::News::Kind::Left) {
      handle(event::Left{news->worker});
    } else {
      std::visit([&](const auto& reply) { hear(news->worker, reply); }, news->reply);
    }
  }

  void hear(int worker, const Address& address) {
    for (const MetricsLine& line : address.lines) metrics_->add(line);
    addresses_[worker] = address.text;
    handle(event::Answered{worker, address.generation, address.position});
  }

  void hear(int worker, const Report& report) {
    reviews_.add(worker, report.lines);
    for (const MetricsLine& line : report.lines) metrics_->add(line);
    if (!recovery_.is_current(report.generation)) return;
    show(report);
    report_phase_ = report.phase;
    handle(event::Reported{report.generation, report.phase, report.progress.step});
  }

  void show(const Report& report) {
    const bool is_news = report.progress.step != outcome_.progress.step;
    const Progress& progress = outcome_.progress = report.progress;
    if (progress.step > furthest_step_) pool_.count_progress();
    furthest_step_ = std::max(furthest_step_, progress.step);
    if (!is_news) return;
    const bool has_length = supply_ == nullptr || supply_->has_length();
    const Seconds elapsed = pool_.now() - started_at_;
    observer_.progress({.phase = "training",
                        .done = progress.step,
                        .total = has_length ? std::optional(report.last_step) : std::nullopt,
                        .epoch = report.epoch,
                        .loss = report.loss,
                        .rows_per_second = static_cast<double>(progress.rows - rows_before_) / elapsed.count(),
                        .valid = progress.valid ? progress.valid->brief(outcome_.metric) : ""});
  }

  void hear(int worker, const Saved& saved) {
    saved_ = saved;
    handle(event::Saved{saved.generation, saved.progress.step});
    pool_.send(worker, {kCommitted, std::to_string(saved.progress.step)});
  }

  void hear(int worker, const Leaving& /*leaving*/) {
    if (!is_stopping_) observer_.note(fmt::format("Told to end: {}.", pool_.name_of(worker)));
    handle(event::Leaving{worker});
  }

  void hear(int worker, const Failure& failure) {
    handle(event::PeerFailed{worker, failure.generation, failure.message, failure.unreachable, failure.host_mates});
  }

  void hear(int worker, const Pulse& pulse) { handle(event::Pulsed{worker, pulse.activity}); }

  void hear(int worker, const Paced& paced) {
    const Pace& pace = paced.pace;
    reporter_.add_time(worker, pool_.name_of(worker), pace);
    if (is_stopping_ || !recovery_.is_current(paced.generation)) return;
    if (!balancer_) {
      if (!stragglers_.hear(worker, 1 - (pace.busy() / pace.seconds))) return;
      observer_.note(fmt::format("The straggler is {}: the others spend most of their time waiting for it.",
                                 pool_.name_of(worker)));
    } else if (const std::optional<Balancer::Change> change = balancer_->hear(worker, pace, pool_.now())) {
      announce(*change);
      handle(event::Rebalanced{paced.generation, change->left_out});
    }
  }

  void announce(const Balancer::Change& change) {
    for (const int worker : change.left_out) {
      observer_.note(fmt::format("Leaving {} out until it is faster: it only slows the rest.", pool_.name_of(worker)));
    }
    if (!change.left_out.empty()) return;
    observer_.note(
        change.its_share
            ? fmt::format("Sharing each batch by speed: {} is {:.1f} times as slow, and takes {:.0f}% of it.",
                          pool_.name_of(change.slowest), change.times_slower, 100 * *change.its_share)
            : "Sharing each batch evenly again.");
  }

  void hear(int worker, const Probed& probed) {
    if (!balancer_ || !balancer_->hear_probe(worker, probed.share_of_cores, pool_.now())) return;
    observer_.note(fmt::format("Trying {} again.", pool_.name_of(worker)));
    handle(event::SpedUp{worker});
  }

  void hear(int /*worker*/, const Note& note) {
    if (noted_.insert(note.text).second) observer_.note(note.text);
  }
  void hear(int /*worker*/, const ProfileTable& table) { outcome_.profile = table.text; }
  void hear(int /*worker*/, const Estimate& estimate) { outcome_.estimate = estimate; }
  void hear(int /*worker*/, const auto& /*not_about_training*/) {}

  // What Recovery decides.

  void send_to_all(const std::vector<int>& workers, const cluster::Message& message) {
    for (const int worker : workers) pool_.send(worker, message);
  }

  void carry_out(const action::Call& call) {
    generation_ = call.generation;
    const auto size = static_cast<int>(call.workers.size());
    send_to_all(call.workers, pack(Listen{generation_, size, metrics_->last_order(), pool_.coordinators_host()}));
  }

  void carry_out(const action::Start& start) {
    order_.addresses.clear();
    for (const int worker : start.workers) order_.addresses.push_back(addresses_.at(worker));
    order_.source = start.source;
    order_.copies_tensors = start.copies_tensors;
    order_.resumed_step = committed_.step;
    if (start.source < 0 && generation_ > 0) {
      observer_.note(fmt::format("{}, so training goes back to step {}.",
                                 pool_.servers() > 0 ? "Some of the state is lost" : "No worker has the state",
                                 with_commas(start.step)));
      rewind_metrics();
    } else if (start.is_recovery) {
      observer_.note(fmt::format("Going on after step {} with {}.", with_commas(start.step),
                                 counted(std::ssize(start.workers) - pool_.servers(), "worker")));
    }
    stragglers_ = {};
    if (balancer_) {
      order_.share_weights =
          balancer_->begin({start.workers.begin(), start.workers.end() - pool_.servers()}, pool_.now());
    }
    pool_.publish(start.workers);
    send_to_all(start.workers, pack(order_));
  }

  void carry_out(const action::Halt& halt) { send_to_all(halt.workers, {kHalt, std::to_string(halt.generation)}); }
  void carry_out(const action::AskToSave& ask) {
    if (is_ended_by_review_) send_to_all(ask.workers, {kEndedByReview, ""});
    send_to_all(ask.workers, {kStop, std::to_string(ask.generation)});
  }

  void carry_out(const action::Commit& /*commit*/) {
    folder_.confirm_held();
    metrics_->sync();
    checkpoints_.commit(saved_.progress.step, saved_.shards, state_json({order_.plan, saved_.progress}));
    committed_ = saved_.progress;
    if (failure_) observer_.note(fmt::format("Saved a checkpoint at step {}.", with_commas(committed_.step)));
  }

  ModelStore::Milestone::Stage stage_of_model() const {
    using enum ModelStore::Milestone::Stage;
    if (is_ended_by_review_) return Finished;
    if (report_phase_ != Phase::Done) return Unfinished;
    if (supply_ == nullptr) return Finished;
    // A stretch replaces a finished model only because a stream may never end.
    if (!supply_->has_length()) return EndOfStretch;
    return timetable_of(job_, order_).finished(outcome_.progress) ? Finished : Unfinished;
  }

  void carry_out(const action::Publish& /*publish*/) {
    folder_.confirm_held();
    const std::string draft = paths_.model_draft(generation_);
    const Progress& progress = outcome_.progress;
    const Timetable timetable = timetable_of(job_, order_);
    if (supply_ == nullptr && timetable.finished(progress)) outcome_.ending = timetable.why_finished(progress);
    if (is_ended_by_review_) outcome_.ending = "Training ended where on_validation said.";
    const bool is_unchanged = timetable.keeps_best() && progress.valid && progress.valid_step == 0;
    outcome_.kept_earlier_model = !models_.publish(
        draft, {stage_of_model(), progress.step, first_step_, is_unchanged ? warm_start_of(job_) : ""});
    outcome_.model_version = models_.version();
    data::remove_tree(draft);
  }

  void carry_out(const action::Dismiss& dismiss) { pool_.dismiss(dismiss.worker); }
  void carry_out(const action::Evict& evict) {
    pool_.evict(evict.worker);
    if (balancer_) balancer_->forget(evict.worker);
  }

  void carry_out(const action::Exclude& exclude) {
    observer_.note(fmt::format("Leaving {} out of the group for {:g} minutes: it and {} cannot reach each other.",
                               pool_.name_of(exclude.worker), exclude.period.count() / 60,
                               pool_.name_of(exclude.peer)));
  }

  void carry_out(const action::GroupFailed& failed) {
    observer_.note("Forming the group again after " + failed.reason);
    pool_.count_setback(failed.reason);
    if (failure_) ++groups_failed_since_;
  }

  void carry_out(const action::AwaitWorkers& await) { pool_.wait_for_more(await.usable); }

  WorkerPool& pool_;
  Train order_;
  const Job job_;
  Supply* supply_;
  RunFolder& folder_;
  const RunPaths& paths_;
  const Observer& observer_;
  Reporter& reporter_;
  Outcome& outcome_;
  Checkpoints checkpoints_;
  ModelStore models_;
  std::optional<MetricsLog> metrics_;
  Progress committed_;

  Recovery::Settings settings_;
  Recovery recovery_;
  std::optional<Balancer> balancer_;
  Reviews reviews_{observer_};
  bool is_stopping_ = false;
  bool is_ended_by_review_ = false;
  std::exception_ptr failure_;
  Seconds failed_at_{};
  int groups_failed_since_ = 0;
  Seconds ticked_at_{};

  // What the actions refer to, and Recovery has no use for.
  int64_t generation_ = 0;
  std::map<int, std::string> addresses_;
  Saved saved_;
  Phase report_phase_ = Phase::Training;

  // For what the user is shown.
  Seconds started_at_ = pool_.now();
  int64_t first_step_ = committed_.step;
  int64_t furthest_step_ = committed_.step;
  int64_t rows_before_ = committed_.rows;
  std::set<std::string> noted_;
  Stragglers stragglers_;
};

}  // namespace

void supervise(WorkerPool& pool, Train order, Supply* supply, RunFolder& folder, const Observer& observer,
               Reporter& reporter, Outcome& outcome) {
  Supervisor(pool, std::move(order), supply, folder, observer, reporter, outcome).run();
}

}  // namespace bivy::train
