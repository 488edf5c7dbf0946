#include "train/coordinator/first_workers.h"

#include <fmt/format.h>

#include <map>
#include <ranges>

#include "base/text.h"

namespace bivy::train {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// With enough workers to start, the wait for one more.
constexpr Seconds kGrace = 10s;

[[noreturn]] void give_up(const FirstWorkers& wait, int joined, const std::optional<launch::Exit>& exit,
                          Seconds waited) {
  if (exit && exit->users_fault) throw InputError("{}", exit->last_words);
  const launch::Needs& needs = wait.engine.needs();
  std::string text = fmt::format("only {} of {} joined", joined, counted(needs.workers, "worker"));
  if (needs.min_workers < needs.workers) text += fmt::format(", and the job needs {}", needs.min_workers);
  std::string words = exit ? exit->last_words : wait.launcher.explain();
  if (exit) {
    text += fmt::format(": {} {}. Its log is {}.", exit->name, exit->how, wait.logs.shown(exit->log));
  } else {
    text += fmt::format(
        " within {:.0f} s. Pass --min-workers to start with fewer, or a longer --wait. Workers must be able to reach "
        "{}.",
        waited.count(), wait.coordinator.routes().front());
  }
  throw PeerError("{}{}{}", text, words.empty() ? "" : " The last words were:\n", words);
}

Seconds usual_wait(const launch::Engine::LauncherTraits& traits, int joined) {
  return joined == 0 ? traits.queue_wait : traits.next_wait;
}

void take_in(const cluster::Event& event, std::map<int, JoinedWorker>& joined, cluster::Coordinator& coordinator) {
  if (event.kind == cluster::Event::Kind::Lost) joined.erase(event.member.rank);
  if (event.kind != cluster::Event::Kind::Message) return;
  const Reply reply = unpack_reply(event.message);
  const auto* first = std::get_if<Introduction>(&reply);
  if (first == nullptr) return;
  joined[event.member.rank] = {event.member, *first};
  if (!first->mirror.empty()) coordinator.add_mirror(net::HostPort::parse(first->mirror, "a worker's mirror"));
}

}  // namespace

// Until the group is whole, a worker that leaves may be replaced by another.
std::vector<JoinedWorker> FirstWorkers::wait() const {
  const launch::Needs& needs = engine.needs();
  const launch::Engine::LauncherTraits traits = engine.traits();
  const Clock::time_point start = Clock::now();
  Clock::time_point grew = start;
  std::map<int, JoinedWorker> joined;
  std::optional<launch::Exit> exit;
  for (int most = 0, count = 0; count < std::max(needs.min_workers, launcher.most_workers().value_or(needs.workers));
       count = static_cast<int>(joined.size())) {
    if (count > most) std::tie(most, grew) = std::pair(count, Clock::now());
    if (const std::optional<cluster::Event> event = coordinator.next(50ms)) {
      take_in(*event, joined, coordinator);
      if (std::ssize(joined) != count) continue;
    }
    if (std::optional<launch::Exit> ended = launcher.poll()) exit = std::move(ended);
    if (exit && launcher.most_workers() < needs.min_workers) give_up(*this, count, exit, {});
    if (observer.wants_stop()) throw Interrupted();

    const Seconds waited = Clock::now() - start;
    const Seconds quiet = Clock::now() - grew;
    const bool over = limit ? waited > *limit : quiet > usual_wait(traits, most) + needs.time_to_ship();
    if (count >= needs.min_workers && (over || (!limit && quiet > kGrace))) break;
    if (over) give_up(*this, count, std::nullopt, waited);
    observer.progress({.phase = "waiting for workers", .done = count, .total = needs.workers});
  }

  if (std::ssize(joined) < needs.workers) {
    observer.note(fmt::format("Starting with {} of {}.", joined.size(), counted(needs.workers, "worker")));
  }
  const auto workers = std::views::values(joined);
  return {workers.begin(), workers.end()};
}

}  // namespace bivy::train
