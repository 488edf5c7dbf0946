#include "train/worker.h"

#include <fmt/format.h>

#include <atomic>
#include <utility>

#include "base/limits.h"
#include "base/text.h"
#include "cluster/member.h"
#include "net/rendezvous.h"
#include "train/job/job_file.h"
#include "train/loop.h"
#include "train/piece_work.h"

namespace bivy::train {
namespace {

using Log = std::function<void(std::string_view)>;

class Worker {
 public:
  Worker(const cluster::JoinOptions& options, const Log& log, const std::function<bool()>& wants_stop)
      : log_(log), wants_stop_(wants_stop), secret_(options.secret), member_(options) {
    on_end([](const std::string&) {});
  }

  void run() {
    try {
      while (true) std::visit([this](const auto& order) { obey(order); }, unpack_order(member_.receive()));
    } catch (const InputError& error) {
      fail(Failure::Cause::Input, error.what());
    } catch (const PeerError& error) {
      fail(Failure::Cause::Peer, error.what());
    } catch (const std::bad_alloc&) {
      fail(Failure::Cause::Other, "it ran out of memory. Try a smaller --batch or model.");
    } catch (const std::exception& error) {
      fail(Failure::Cause::Other, error.what());
    }
  }

 private:
  /// `interrupt` ends whatever the worker is waiting for, when it is dismissed or the coordinator goes.
  void on_end(const cluster::Member::Handler& interrupt) {
    member_.on_message(kDismissal, [this, interrupt](const std::string&) {
      dismissed_ = ended_ = true;
      interrupt("the job has ended.");
    });
    member_.on_coordinator_gone([this, interrupt](const std::string& reason) {
      ended_ = true;
      interrupt(reason);
    });
  }

  void fail(Failure::Cause cause, const std::string& message) {
    if (dismissed_) return;
    member_.send(pack(Failure{cause, message}));
    try {
      // When a job is stopped, peers may hang up just before this worker's own dismissal comes.
      while (cause == Failure::Cause::Peer) member_.receive();
    } catch (const PeerError&) {
      if (dismissed_) return;
    }
    throw;
  }

  void check_in() const {
    if (ended_) throw PeerError("the coordinator has gone.");
  }

  void obey(const Setup& setup) {
    job_ = job_from_string(setup.job);
    pool_.emplace(job_.integer("threads").value_or(std::max(1, usable_cores() / setup.neighbours)));
  }

  void obey(const UseTable& use) { work_.emplace(job_, use); }

  void obey(const ReadPieces& pieces) {
    PiecesRead read{.first = pieces.first, .results = std::vector<PieceResult>(pieces.count)};
    try {
      pool_->run(pieces.count,
                 [&](int64_t i) { read.results[i] = work_->read(pieces.first + i, [this] { check_in(); }); });
    } catch (const InputError& error) {
      read = {.first = pieces.first, .fault = error.what()};
    }
    member_.send(pack(read));
  }

  void obey(const Listen& /*listen*/) {
    rendezvous_.emplace(net::GroupOptions{.size = static_cast<int>(*job_.integer("workers")),
                                          .host = member_.local_address(),
                                          .secret = secret_,
                                          .transport = net::transport_named(job_.text("transport").value_or("auto"))});
    on_end(rendezvous_->aborter());
    member_.send(pack(Address{rendezvous_->address()}));
  }

  void obey(const Train& order) {
    work_.reset();
    group_ = rendezvous_->connect(member_.rank(), order.addresses);
    log_(fmt::format("Training from step {} as rank {} of {}, on {}. Transport: {}.", order.resumed_step, group_.rank(),
                     group_.size(), counted(pool_->size(), "thread"), group_.transport_name()));
    const auto told_to_stop = [this] {
      if (wants_stop_() && !std::exchange(requested_stop_, true)) member_.send(pack(StopRequest{}));
      const std::optional<cluster::Message> message = member_.poll();
      check_in();
      return message && std::holds_alternative<Stop>(unpack_order(*message));
    };
    run_steps(order, *pool_, group_, {told_to_stop, [this](const Reply& reply) { member_.send(pack(reply)); }});
  }

  // It came as training ended anyway.
  void obey(const Stop& /*stop*/) {}

  const Log& log_;
  const std::function<bool()>& wants_stop_;
  bool requested_stop_ = false;
  std::string secret_;
  std::atomic<bool> dismissed_ = false;
  std::atomic<bool> ended_ = false;
  cluster::Member member_;
  Job job_;
  std::optional<ThreadPool> pool_;
  std::optional<PieceWork> work_;
  std::optional<net::Rendezvous> rendezvous_;
  // Kept until the dismissal, so that no peer takes this worker's end for a failure.
  net::Communicator group_;
};

}  // namespace

void run_worker(const std::string& address, const Log& log, const std::function<bool()>& wants_stop) {
  Worker(cluster::join_options_from_environment(address), log, wants_stop).run();
}

}  // namespace bivy::train
