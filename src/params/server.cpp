#include "params/server.h"

#include <thread>
#include <utility>

namespace bivy::params {

using namespace std::chrono_literals;
using enum Message::Kind;

Server::Server(const Layout& layout, int number, const Pacing& pacing, const optim::Optimizer& optimizer,
               const Origin& origin, Backend& backend)
    : dispatches_(number == 0 && pacing.mode != Pacing::Mode::Lockstep),
      has_backups_(pacing.backups > 0),
      shard_(layout, number, pacing.mode, optimizer, origin, backend),
      dispatcher_(pacing, origin.step) {}

void Server::serve(std::span<net::Communicator> workers, const Duties& duties) {
  failure_ = nullptr;
  shard_.regroup();
  dispatcher_.regroup(static_cast<int>(workers.size()));
  told_.assign(workers.size(), {dispatcher_.dropped(), bytes_});

  const auto until_failure = [&](const auto& work) {
    try {
      work();
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      if (!failure_) failure_ = std::current_exception();
      for (net::Communicator& pair : workers) pair.abort("the server has stopped.");
      progress_.notify_all();
      failed_.notify_all();
    }
  };
  {
    std::vector<std::jthread> threads;
    until_failure([&] {
      for (int worker = 0; worker < std::ssize(workers); ++worker) {
        threads.emplace_back([&, worker] { until_failure([&] { serve_one(worker, workers[worker], duties); }); });
      }
      for (std::unique_lock lock(mutex_); !failure_; failed_.wait_for(lock, 100ms)) duties.check_in();
    });
  }
  std::rethrow_exception(failure_);
}

void Server::serve_one(int worker, net::Communicator& pair, const Duties& duties) {
  for (int64_t traffic = 0;;) {
    Message request = receive(pair, traffic);
    send(pair, answer(worker, request, duties), traffic);
  }
}

Message Server::answer(int worker, Message& request, const Duties& duties) {
  const Message::Fields& fields = request.fields;
  if (fields.kind == Saved) {
    return {.text = fields.waits || saving_.wait_for(0s) != std::future_status::timeout ? saving_.get() : ""};
  }
  std::unique_lock lock(mutex_);
  if (fields.kind == Ask) return dispatch(worker, fields, lock);
  if (fields.kind == Measure) return {.slices = {.values = shard_.measure(fields.known)}};
  if (fields.kind == SetMeasure) {
    shard_.set_measure(fields.known, std::move(request.slices.values));
    return {};
  }
  shard_.settle(fields.known);
  if (fields.kind == Pull)
    return {.slices = {.values = shard_.pull(request.slices.ids, fields.with_whole, fields.reading)}};
  if (fields.kind == Save) saving_ = duties.save(fields.known, shard_);
  if (fields.kind == KeepBest) shard_.keep_best(fields.known);
  if (fields.kind == Push) {
    shard_.push(fields.ticket, fields.weight, std::move(request.slices));
    if (dispatches_) dispatcher_.hand_in(worker, fields.ticket, fields.weight, fields.loss, Dispatcher::Clock::now());
    progress_.notify_all();
  }
  return {};
}

Message Server::dispatch(int worker, const Message::Fields& request, std::unique_lock<std::mutex>& lock) {
  BIVY_CHECK(dispatches_);
  bytes_ += request.bytes;
  if (worker == 0) {
    dispatcher_.set_gate(request.gate);
    progress_.notify_all();
  }
  std::optional<Ticket> ticket;
  // The others hear of a rest once, and then wait for the first to end it.
  const auto hears_of_rest = [&] {
    return dispatcher_.at_rest() && (worker == 0 || dispatcher_.done() > request.known);
  };
  while (!(ticket = dispatcher_.issue(worker, Dispatcher::Clock::now())) && !hears_of_rest()) {
    if (failure_) throw PeerError("the server has stopped.");
    // A part may become overdue with nothing to announce it.
    if (has_backups_ && !dispatcher_.at_rest()) {
      progress_.wait_for(lock, 2ms);
    } else {
      progress_.wait(lock);
    }
  }
  const std::vector<float> losses = dispatcher_.losses_after(worker, request.known);
  const Tally before = std::exchange(told_[worker], {dispatcher_.dropped(), bytes_});
  return {.fields = {.at_rest = dispatcher_.at_rest(),
                     .ticket = ticket.value_or(Ticket()),
                     .dropped = dispatcher_.dropped() - before.dropped,
                     .bytes = bytes_ - before.bytes},
          .text = {reinterpret_cast<const char*>(losses.data()), losses.size() * sizeof(float)}};
}

}  // namespace bivy::params
