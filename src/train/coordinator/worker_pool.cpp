#include "train/coordinator/worker_pool.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "base/limits.h"
#include "base/text.h"
#include "data/storage/privacy.h"
#include "net/secret.h"
#include "train/run/lasting_cache.h"

namespace bivy::train {
namespace {

using namespace std::chrono_literals;

constexpr auto kMoment = 50ms;
constexpr std::chrono::duration<double> kUsualPatience = 5min;
/// Beside one for each worker, since a single failure may take them all.
constexpr int kSpareSetbacks = 10;

}  // namespace

WorkerPool::WorkerPool(const PoolSettings& settings, launch::Engine& engine, RunFolder& folder,
                       const Observer& observer)
    : observer_(observer),
      folder_(folder),
      threads_(settings.threads),
      memory_(settings.memory),
      servers_(settings.servers),
      wanted_(engine.needs().workers),
      fewest_(settings.fewest_workers + servers_),
      patience_(settings.wait.value_or(kUsualPatience + engine.needs().time_to_ship())),
      setup_{.job = settings.job, .probe = net::random_token(), .sends_log = !engine.traits().keeps_logs} {
  setup_.withheld_permissions = data::withheld_permissions();
  const launch::Needs& needs = engine.needs();
  reserve_descriptors(needs.workers);
  launch::LaunchRequest request{.secret = cluster::job_secret(), .logs = folder.logs().local()};
  if (engine.traits().ships_bundle && needs.bundle.empty())
    request.bundle = launch::cached_bundle(needs.program, observer.note, needs.device_files);
  // Asking makes a signal a request to stop, so that from here on it leaves no worker or secret file behind.
  if (observer.wants_stop()) throw Interrupted();

  relay_ = std::make_unique<data::RelayServer>(request.secret);
  const RunPaths& paths = folder.paths();
  setup_.local_folder = paths.local_folder;
  for (const std::string& part : {paths.cache(), paths.checkpoints()}) relay_->lend_tree(part);
  if (!paths.lasting_cache.empty()) {
    setup_.cache_probe = claim_cache(paths.lasting_cache);
    relay_->lend_tree(paths.lasting_cache);
  }
  coordinator_ = std::make_unique<cluster::Coordinator>(
      cluster::CoordinatorOptions{.listen = settings.listen.value_or(std::string(engine.traits().listen)),
                                  .advertise = settings.advertise,
                                  .secret = request.secret,
                                  .workers = needs.workers,
                                  .ports = settings.ports,
                                  .services = {{data::kRelayMethod, relay_->acceptor()}},
                                  .download = request.bundle.file});
  request.address = coordinator_->address();
  request.routes = coordinator_->routes();
  folder.beacon().show_address(fmt::format("{}", fmt::join(request.routes, ",")));

  data::make_folder(request.logs.string());
  launcher_ = engine.launch(request);
  if (const std::string instructions = launcher_->instructions(); !instructions.empty()) observer.confide(instructions);
  data::write_file(data::join_path(paths.cache(), kProbe), setup_.probe);
  const std::vector<JoinedWorker> newcomers =
      FirstWorkers{*coordinator_, engine, *launcher_, folder.logs(), observer, settings.wait}.wait();
  for (const JoinedWorker& newcomer : newcomers) ++sharing_[newcomer.introduction.cores];
  for (const JoinedWorker& newcomer : newcomers) {
    set_up(newcomer);
    take_on(newcomer);
  }
  publish(ids());
}

WorkerPool::~WorkerPool() {
  while (coordinator_->next(0ms)) {
  }
  for (const cluster::MemberInfo& member : coordinator_->members()) send(member.rank, {.kind = kDismissal});
  coordinator_.reset();
  launcher_->await_exit();
}

void WorkerPool::set_up(const JoinedWorker& newcomer) {
  const std::string& cores = newcomer.introduction.cores;
  const auto cores_of = [](const auto& joined) { return joined.second.introduction.cores; };
  const auto now = std::ranges::count(workers_, cores, cores_of) + std::ranges::count(arriving_, cores, cores_of);
  setup_.neighbours = sharing_[cores] = std::max(sharing_[cores], static_cast<int>(now));
  setup_.id = newcomer.member.rank;
  send(setup_.id, setup_);
}

int64_t WorkerPool::threads_of(int worker) const {
  const Introduction& introduction = workers_.at(worker).introduction;
  return threads_.value_or(introduction.threads_among(sharing_.at(introduction.cores)));
}

void WorkerPool::take_on(const JoinedWorker& newcomer) {
  workers_[newcomer.member.rank] = newcomer;
  if (coordinators_host_.empty()) coordinators_host_ = newcomer.introduction.coordinators_host;
  if (std::ssize(workers_) >= fewest_) short_since_.reset();
}

std::vector<int> WorkerPool::ids() const {
  std::vector<int> taken;
  taken.reserve(workers_.size());
  for (const auto& [worker, joined] : workers_) taken.push_back(worker);
  return taken;
}

std::string WorkerPool::name_of(int worker) const {
  const cluster::MemberInfo& member = workers_.at(worker).member;
  const bool serves = serving_.contains(worker);
  return fmt::format("{} {} (process {} on {})", serves ? "server" : "worker", serves ? serving_.at(worker) : worker,
                     member.pid, quote(member.host));
}

void WorkerPool::publish(const std::vector<int>& group) {
  const int workers = std::max(static_cast<int>(group.size()) - servers_, 0);
  serving_.clear();
  std::vector<RunMember> listed;
  for (const int worker : group) {
    const cluster::MemberInfo& member = workers_.at(worker).member;
    const auto place = static_cast<int>(listed.size());
    if (place >= workers) serving_[worker] = place - workers;
    listed.push_back(
        {place < workers ? "worker" : "server", place < workers ? place : place - workers, member.host, member.pid});
  }
  folder_.write_members(listed);
}

void WorkerPool::dismiss(int worker) {
  send(worker, {.kind = kDismissal});
  coordinator_->release(worker);
}

// Not by a limit on its address space, which the engine's own programs would inherit.
void WorkerPool::check_own_memory() {
  if (!memory_) return;
  if (const int64_t held = resident_memory(); held > *memory_) {
    memory_.reset();  // so that the job can still save a checkpoint
    throw Error("the coordinator is out of memory: it holds {}. Use fewer columns, or more --memory.", size_text(held));
  }
}

void WorkerPool::evict(int worker) {
  coordinator_->drop(worker);
  lose(worker, "it was stuck, and kept the others waiting, so it is evicted", /*may_live_on=*/true);
}

std::optional<WorkerPool::News> WorkerPool::poll() {
  check_setbacks();
  check_own_memory();
  if (const std::optional<launch::Exit> exit = launcher_->poll()) {
    last_exit_ = fmt::format(" Last, {} {}. Its log is {}.", exit->name, exit->how, folder_.logs().shown(exit->log));
  }
  const std::optional<cluster::Event> event = coordinator_->next(kMoment);
  if (!event || event->kind == cluster::Event::Kind::Joined) return std::nullopt;
  const int worker = event->member.rank;
  if (event->kind == cluster::Event::Kind::Lost) {
    if (!workers_.contains(worker)) {
      if (arriving_.erase(worker) > 0 && event->fell_silent) launcher_->replace(worker);
      return std::nullopt;
    }
    lose(worker, event->reason, event->fell_silent);
    return News{News::Kind::Left, worker};
  }
  Reply reply = unpack_reply(event->message);
  if (const auto* introduction = std::get_if<Introduction>(&reply)) {
    set_up(arriving_[worker] = {event->member, *introduction});
    return std::nullopt;
  }
  if (std::holds_alternative<Ready>(reply)) {
    const auto latecomer = arriving_.extract(worker);
    if (!latecomer) return std::nullopt;
    take_on(latecomer.mapped());
    observer_.note(fmt::format("Joined: {}.", name_of(worker)));
    return News{News::Kind::Joined, worker};
  }
  if (const auto* line = std::get_if<LogLine>(&reply)) {
    folder_.logs().add(fmt::format("worker-{}", worker), line->text);
    return std::nullopt;
  }
  if (const auto* failure = std::get_if<Failure>(&reply); failure && failure->cause != Failure::Cause::Peer) {
    if (setup_.sends_log) folder_.logs().add(fmt::format("worker-{}", worker), failure->message);
    if (failure->cause == Failure::Cause::Input) throw InputError("{}", failure->message);
    if (failure->cause == Failure::Cause::Divergence) throw Divergence("worker {}: {}", worker, failure->message);
    throw Error("worker {}: {}", worker, failure->message);
  }
  if (!workers_.contains(worker)) return std::nullopt;
  return News{News::Kind::Replied, worker, std::move(reply)};
}

void WorkerPool::lose(int worker, std::string_view reason, bool may_live_on) {
  const std::string what = fmt::format("{}: {}.", name_of(worker), reason);
  observer_.note("Lost " + what);
  workers_.erase(worker);
  serving_.erase(worker);
  if (may_live_on) launcher_->replace(worker);
  count_setback("the loss of " + what);
}

void WorkerPool::count_setback(std::string_view what) {
  if (++setbacks_ > wanted_ + kSpareSetbacks) last_setback_ = what;
}

void WorkerPool::count_progress() {
  setbacks_ = 0;
  short_since_.reset();
}

void WorkerPool::check_setbacks() {
  if (last_setback_.empty()) return;
  throw Error(
      "the job made no progress through {} setbacks, of which the last was {}{} If the system kills the workers, they "
      "may need more memory.",
      setbacks_, std::exchange(last_setback_, {}), last_exit_);
}

void WorkerPool::wait_for_more(int usable) {
  if (!short_since_) {
    short_since_ = Clock::now();
    observer_.note(fmt::format("The job has {} and needs {}. Waiting up to {:g} s for more.", counted(usable, "worker"),
                               fewest_, patience_.count()));
  }
  observer_.progress({.phase = "waiting for workers", .done = usable, .total = fewest_});
  const bool hopeless = launcher_->most_workers().value_or(fewest_) < fewest_;
  if (!hopeless && Clock::now() - *short_since_ < patience_) return;
  throw PeerError(
      "the job has {} and needs {}, and no more came.{} Run the same command again, for training with --resume to "
      "continue from "
      "the last checkpoint.",
      counted(usable, "worker"), fewest_, last_exit_);
}

}  // namespace bivy::train
