#include "cluster/member.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "base/error.h"
#include "base/text.h"
#include "cluster/heartbeat.h"
#include "cluster/inbox.h"
#include "cluster/stream.h"
#include "net/secret.h"

namespace bivy::cluster {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

std::string_view from_environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

double in_seconds(std::chrono::duration<double> duration) { return duration.count(); }

}  // namespace

JoinOptions join_options_from_environment(std::string address) {
  JoinOptions options{.address = std::move(address), .secret = std::string(from_environment("BIVY_TOKEN"))};
  if (options.secret.empty()) {
    throw InputError(
        "BIVY_TOKEN is not set. A worker needs the job's secret: run the command that `bivy train` printed.");
  }
  if (const std::string_view text = from_environment("BIVY_RANK"); !text.empty()) {
    const auto [end, error] = std::from_chars(text.begin(), text.end(), options.rank.emplace());
    if (error != std::errc() || end != text.end() || *options.rank < 0) {
      throw InputError("BIVY_RANK is {}, which is not a rank. Give a whole number from 0, or unset it.", quote(text));
    }
  }
  return options;
}

Member::Member(const JoinOptions& options) {
  const Clock::time_point deadline = Clock::now() + options.join_timeout;
  for (auto pause = 10ms;; pause = std::min(2 * pause, 500ms)) {
    try {
      try_to_join(options, deadline);
      return;
    } catch (const PeerError& error) {
      if (Clock::now() + pause >= deadline) {
        throw PeerError(
            "could not join a job at {} within {:g} s: {}. Check that `bivy train` is running, and that this host can "
            "reach that address.",
            quote(options.address), in_seconds(options.join_timeout), error.what());
      }
      std::this_thread::sleep_for(pause);
    }
  }
}

void Member::try_to_join(const JoinOptions& options, Clock::time_point deadline) {
  const net::Route route =
      net::find_route(net::HostPort::parse(options.address, "--join"), std::min(options.join_timeout, 5000ms));
  local_address_ = route.local;
  inbox_ = std::make_shared<Inbox>(options.address);
  stream_ = open_stream(route.remote, {.on_frame = [inbox = inbox_](std::string_view frame) { inbox->hear(frame); },
                                       .on_end = [inbox = inbox_] { inbox->close("its connection closed"); }});
  try {
    const std::chrono::milliseconds interval = shake_hands(options, deadline);
    const std::string silence = fmt::format("it sent no heartbeat for {:g} s", in_seconds(options.silence_limit));
    heartbeat_ = start_heartbeat(interval, [this, silence, limit = options.silence_limit / interval] {
      inbox_->count_silence(limit, silence) ? stream_->cancel() : stream_->send({encode_frame({"heartbeat"})});
    });
  } catch (...) {
    stream_->cancel();
    stream_->await_end(1s);
    throw;
  }
}

/// Returns the interval between heartbeats.
std::chrono::milliseconds Member::shake_hands(const JoinOptions& options, Clock::time_point deadline) {
  const std::string mine = net::random_token();
  const std::string challenges = std::string(Frame(inbox_->await_handshake(deadline)).text(1)) + mine;
  stream_->send({encode_frame({"hello", mine, options.version, net::host_name(), std::to_string(getpid()),
                               options.rank ? std::to_string(*options.rank) : "",
                               join_proof(options.secret, "member", challenges)})});

  const std::string bytes = inbox_->await_handshake(deadline);
  const Frame reply(bytes);
  if (reply.is("refusal")) {
    // Nothing has been proved about who wrote this.
    std::string reason(reply.text(1).substr(0, 500));
    std::ranges::replace_if(reason, [](char c) { return c < ' ' || c > '~'; }, '?');
    throw InputError("the coordinator at {} turned this worker away: {}.", options.address, reason);
  }
  if (!net::same_proof(reply.text(3), join_proof(options.secret, "coordinator", challenges))) {
    throw InputError("what answers at {} does not know the job's secret. Check the address in --join.",
                     options.address);
  }
  rank_ = static_cast<int>(reply.number(1));
  return std::chrono::milliseconds(std::max<int64_t>(reply.number(2), 1));
}

Member::~Member() {
  inbox_->drop_handlers();
  heartbeat_ = {};
  stream_->close();
  stream_->await_end(2s);
  stream_->cancel();
}

void Member::send(const Message& message) { stream_->send(frames_of(message)); }

Message Member::receive() { return *inbox_->take(true); }

std::optional<Message> Member::poll() { return inbox_->take(false); }

void Member::on_coordinator_gone(Handler handler) { inbox_->on_close(std::move(handler)); }

void Member::on_message(const std::string& kind, Handler handler) { inbox_->on_message(kind, std::move(handler)); }

}  // namespace bivy::cluster
