#include "train/crew.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <thread>

#include "base/text.h"
#include "train/job/job_file.h"

namespace bivy::train {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Kind = cluster::Event::Kind;

constexpr auto kMoment = 50ms;
// How long to wait for the news that explains a failure.
constexpr auto kWaitForCause = 2s;
constexpr auto kWaitForExit = 300ms;

std::string name_of(const cluster::MemberInfo& member) {
  return fmt::format("worker {} (process {} on {})", member.rank, member.pid, quote(member.host));
}

[[noreturn]] void rethrow(const cluster::MemberInfo& member, const Failure& failure) {
  if (failure.cause == Failure::Cause::Input) throw InputError("{}", failure.message);
  throw Error("worker {}: {}", member.rank, failure.message);
}

}  // namespace

Crew::Crew(const Job& job, const std::filesystem::path& program, const std::filesystem::path& logs,
           const Observer& observer)
    : observer_(observer) {
  // Asking makes a signal a request to stop, so that from here on it leaves no worker or secret file behind.
  if (observer.wants_stop()) throw Interrupted();
  const std::string on = *job.text("on");
  const int workers = static_cast<int>(*job.integer("workers"));
  const launch::LaunchDefaults defaults = launch::launch_defaults(on);
  const cluster::CoordinatorOptions options = {.listen = job.text("listen").value_or(std::string(defaults.listen)),
                                               .advertise = job.text("advertise").value_or(""),
                                               .secret = cluster::job_secret(),
                                               .workers = workers};
  coordinator_ = std::make_unique<cluster::Coordinator>(options);
  launcher_ = launch::make_launcher(on, {workers, coordinator_->address(), options.secret, program, logs});
  if (const std::string instructions = launcher_->instructions(); !instructions.empty()) observer.note(instructions);
  gather(workers, defaults.join_timeout);

  const std::string job_text = to_string(job);
  for (const cluster::MemberInfo& member : members_) {
    send(member.rank,
         Setup{job_text, static_cast<int>(std::ranges::count(members_, member.host, &cluster::MemberInfo::host))});
  }
}

Crew::~Crew() {
  for (const cluster::MemberInfo& member : members_) coordinator_->send(member.rank, {.kind = kDismissal});
}

// Until the group is whole, a worker that leaves may be replaced by another.
void Crew::gather(int workers, std::chrono::seconds timeout) {
  const Clock::time_point deadline = Clock::now() + timeout;
  std::map<int, cluster::MemberInfo> joined;
  while (std::ssize(joined) < workers) {
    if (const std::optional<cluster::Event> event = coordinator_->next(kMoment)) {
      joined.erase(event->member.rank);
      if (event->kind != Kind::Lost) joined.emplace(event->member.rank, event->member);
      continue;
    }
    if (const std::optional<launch::WorkerExit> exit = launcher_->poll()) {
      throw PeerError("worker {} {} as it started. Its log is {}.", exit->rank, exit->how, exit->log.string());
    }
    if (observer_.wants_stop()) throw Interrupted();
    if (Clock::now() > deadline) {
      throw PeerError("only {} of {} joined within {} s. Check that they start, and can reach {}.", joined.size(),
                      counted(workers, "worker"), timeout.count(), coordinator_->address());
    }
    observer_.progress({.phase = "waiting for workers", .done = std::ssize(joined), .total = workers});
  }
  for (const auto& [rank, member] : joined) members_.push_back(member);
}

void Crew::send(int rank, const Order& order) { coordinator_->send(rank, pack(order)); }

void Crew::send_to_all(const Order& order) {
  const cluster::Message message = pack(order);
  for (const cluster::MemberInfo& member : members_) coordinator_->send(member.rank, message);
}

std::optional<Crew::Heard> Crew::poll() {
  const std::optional<cluster::Event> event = coordinator_->next(kMoment);
  if (!event || event->kind == Kind::Joined) return std::nullopt;
  if (event->kind == Kind::Lost) lose(*event);
  Reply reply = unpack_reply(event->message);
  if (const auto* failure = std::get_if<Failure>(&reply)) fail(event->member, *failure);
  return Heard{event->member.rank, std::move(reply)};
}

Crew::Heard Crew::receive() {
  while (!observer_.wants_stop()) {
    if (std::optional<Heard> heard = poll()) return std::move(*heard);
  }
  throw Interrupted();
}

// When one worker fails, its peers see it hang up, and may say so first. The user should hear of the cause.
void Crew::fail(const cluster::MemberInfo& member, const Failure& failure) {
  std::set<int> bystanders = {member.rank};
  const Clock::time_point deadline = Clock::now() + kWaitForCause;
  while (failure.cause == Failure::Cause::Peer && Clock::now() < deadline) {
    const std::optional<cluster::Event> event = coordinator_->next(kMoment);
    if (!event || event->kind == Kind::Joined || bystanders.contains(event->member.rank)) continue;
    if (event->kind == Kind::Lost) lose(*event);
    const Reply reply = unpack_reply(event->message);
    if (const auto* other = std::get_if<Failure>(&reply)) {
      if (other->cause != Failure::Cause::Peer) rethrow(event->member, *other);
      bystanders.insert(event->member.rank);
    }
  }
  rethrow(member, failure);
}

void Crew::lose(const cluster::Event& lost) {
  std::string how = "was lost: " + lost.reason;
  for (const Clock::time_point deadline = Clock::now() + kWaitForExit; Clock::now() < deadline;) {
    const std::optional<launch::WorkerExit> exit = launcher_->poll();
    if (exit && exit->rank == lost.member.rank) {
      how = fmt::format("{}. Its log is {}", exit->how, exit->log.string());
      break;
    }
    std::this_thread::sleep_for(5ms);
  }
  throw PeerError("{} {}. Run the same command with --resume to continue from the last checkpoint.",
                  name_of(lost.member), how);
}

}  // namespace bivy::train
