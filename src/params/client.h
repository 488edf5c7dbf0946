#pragma once

#include <optional>
#include <span>
#include <utility>

#include "base/tensor_source.h"
#include "params/backward.h"
#include "params/wire.h"

namespace bivy::params {

/// What has happened since a worker last asked, and what it is to do now.
struct News {
  /// Of each step that has been completed.
  std::vector<float> losses;
  int64_t dropped = 0;
  int64_t bytes = 0;
  bool at_rest = false;
  std::optional<Ticket> ticket;
};

/// A worker's end of its connections to the servers. Each call throws PeerError if one is lost.
/// `done` is always a step that is known to be complete: a server applies a step only once it hears that.
class Client {
 public:
  /// Both must outlive it. It returns once every server holds its variables.
  Client(const Layout& layout, std::span<net::Communicator> servers);

  /// The rows of `ids`, by table, and if asked the variables that are held whole.
  TensorMap pull(int64_t done, const TensorMap& ids, bool with_whole, Reading reading = Reading::Live);
  /// The first server gets it last, so whatever the dispatcher counts as in has reached them all.
  void push(const Ticket& ticket, const Contribution& contribution);
  /// Waits for a ticket, or for training to come to rest at the gate. Only the first worker's `gate` counts.
  News ask(int64_t done, int64_t gate);

  /// Where gradients are clipped by norm, this must come before any other call that says a step is `done`. `own` is the
  /// measure of the gradients that no server holds. Gives that of the whole: see Clipper.
  TensorMap agree_on_measure(int64_t done, TensorMap own);

  // For when training is at rest.
  void keep_best(int64_t done);
  /// Has each server begin to write its part of a checkpoint. Training may then go on.
  void save(int64_t done);
  /// Their notes of that, once all have finished. This may come at any time.
  std::optional<std::vector<std::string>> saved(bool waits);
  /// Every weight that the servers hold, with keyed tables empty. It must not outlive this.
  TensorSources weights(int64_t done, Reading reading);

  /// The bytes that steps have moved since the last call.
  int64_t take_traffic() { return std::exchange(step_traffic_, 0); }
  std::chrono::nanoseconds time_waited() const { return servers_[0].time_waited(); }

 private:
  /// Sends to servers `first` and on, and then takes their answers.
  std::vector<Message> call(std::span<const Message> requests, int first, int64_t& traffic);
  std::vector<Message> call_all(const Message::Fields& fields);
  std::vector<Message> divide(const Message::Fields& fields, const Slices& slices) const;

  const Layout& layout_;
  std::span<net::Communicator> servers_;
  int64_t step_traffic_ = 0;
  int64_t other_traffic_ = 0;
};

}  // namespace bivy::params
