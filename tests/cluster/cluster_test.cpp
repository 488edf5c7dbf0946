#include <gtest/gtest.h>

#include <atomic>
#include <future>

#include "cluster/coordinator.h"
#include "cluster/member.h"
#include "cluster/protocol.h"
#include "support/child.h"
#include "support/expect.h"

namespace bivy::cluster {
namespace {

using namespace std::chrono_literals;
using testing::throws;

constexpr const char* kSecret = "a test's secret";

JoinOptions joining(const std::string& address) { return {.address = address, .secret = kSecret}; }

std::string unused_address() { return Coordinator({.secret = kSecret}).address(); }

Event expect_event(Coordinator& coordinator, Event::Kind kind) {
  Event event = coordinator.next(1min).value();
  EXPECT_EQ(event.kind, kind) << event.reason;
  return event;
}

/// More than the buffers between two processes hold.
Message huge_message() {
  Message message{"huge", std::string(24 << 20, '\0')};
  for (size_t i = 0; i < message.body.size(); i += 4099) message.body[i] = static_cast<char>(i);
  return message;
}

TEST(Cluster, CarriesMessagesBothWaysInOrder) {
  Coordinator coordinator({.secret = kSecret, .workers = 2});
  JoinOptions second = joining(coordinator.address());
  second.rank = 1;
  Member one(second);
  Member zero(joining(coordinator.address()));
  EXPECT_EQ(expect_event(coordinator, Event::Kind::Joined).member.rank, 1);
  EXPECT_EQ(expect_event(coordinator, Event::Kind::Joined).member.rank, 0);
  EXPECT_EQ(one.rank(), 1);
  EXPECT_EQ(one.route().local, "127.0.0.1");
  EXPECT_EQ(coordinator.members().at(1).pid, getpid());
  EXPECT_EQ(coordinator.members().at(1).host, net::host_name());
  EXPECT_EQ(coordinator.generation(), 2);

  const std::vector<Message> messages = {{"first", "a"}, huge_message(), {"", ""}};
  for (const Message& message : messages) {
    coordinator.send(1, message);
    one.send(message);
  }
  for (const Message& message : messages) {
    EXPECT_TRUE(one.receive() == message);
    const Event event = expect_event(coordinator, Event::Kind::Message);
    EXPECT_TRUE(event.member.rank == 1 && event.message == message);
  }
  EXPECT_FALSE(zero.poll());
  EXPECT_FALSE(coordinator.next(0ms));
}

TEST(Cluster, DeliversTheLastWordsOfEitherEnd) {
  std::optional<Coordinator> coordinator(std::in_place, CoordinatorOptions{.secret = kSecret});
  const std::string address = coordinator->address();
  Member(joining(address)).send(huge_message());
  expect_event(*coordinator, Event::Kind::Joined);
  EXPECT_TRUE(expect_event(*coordinator, Event::Kind::Message).message == huge_message());
  expect_event(*coordinator, Event::Kind::Lost);

  std::promise<std::string> gone;
  Member member(joining(address));
  member.on_coordinator_gone([&](std::string reason) { gone.set_value(std::move(reason)); });
  coordinator->send(0, {"goodbye", ""});
  coordinator.reset();
  EXPECT_EQ(gone.get_future().get(), "the coordinator at " + address + " is gone: its connection closed.");
  EXPECT_EQ(member.receive().kind, "goodbye");
  EXPECT_TRUE(throws<PeerError>([&] { member.receive(); }, {"is gone"}));
  EXPECT_TRUE(throws<PeerError>([&] { member.poll(); }, {"is gone"}));
}

TEST(Cluster, HandsOneKindOfMessageToItsHandler) {
  Coordinator coordinator({.secret = kSecret});
  std::string heard;
  Member member(joining(coordinator.address()));
  coordinator.send(0, {"urgent", "a"});
  member.on_message("urgent", [&](const std::string& body) { heard += body; });
  coordinator.send(0, {"urgent", "b"});
  coordinator.send(0, {"plain", "c"});
  EXPECT_EQ(member.receive().body, "c");
  EXPECT_EQ(heard, "ab");
}

TEST(Cluster, TurnsAwayWithAReasonAndGoesOn) {
  Coordinator coordinator({.secret = kSecret});
  const JoinOptions right = joining(coordinator.address());
  const auto refused = [](const JoinOptions& options, std::string_view why) {
    return throws<InputError>([&] { const Member member(options); }, {"turned this worker away", why});
  };
  EXPECT_TRUE(refused({.address = right.address, .secret = "another"}, "BIVY_TOKEN"));
  EXPECT_TRUE(refused({.address = right.address, .secret = kSecret, .version = "0.0.1"}, "0.0.1"));
  EXPECT_TRUE(refused({.address = right.address, .secret = kSecret, .rank = 1}, "BIVY_RANK"));
  Member member(right);
  EXPECT_TRUE(refused(right, "already has its 1 worker"));

  member.send({"still here", ""});
  expect_event(coordinator, Event::Kind::Joined);
  EXPECT_EQ(expect_event(coordinator, Event::Kind::Message).message.kind, "still here");
}

TEST(Cluster, HangsUpOnStreamsThatNeverJoin) {
  Coordinator coordinator({.secret = kSecret, .silence_limit = 200ms});
  const std::vector<std::vector<std::string>> scripts = {
      {}, {""}, {"noise"}, frames_of({"kind", "body"}), {std::string(net::kMaxFrameBytes + 1, 'x')}};
  for (const std::vector<std::string>& frames : scripts) {
    const auto ended = std::make_shared<std::atomic<bool>>();
    net::open_stream(net::HostPort::parse(coordinator.address(), ""), kJoinMethod,
                     {[](std::string_view) {}, [ended] { *ended = true; }}, /*alone=*/true)
        ->send(frames);
    EXPECT_TRUE(testing::eventually([&] { return ended->load(); }));
  }
  EXPECT_FALSE(coordinator.next(0ms));
}

TEST(Cluster, AMemberDistrustsACoordinatorWithoutTheSecret) {
  const auto accept = [](const std::shared_ptr<net::Stream>& stream) {
    stream->send({encode_frame({"challenge", "x"})});
    const auto welcome = [stream](std::string_view hello) {
      EXPECT_EQ(hello.find(kSecret), std::string_view::npos);
      stream->send({encode_frame({"welcome", "0", "1000", Frame(hello).text(6)})});
    };
    return net::StreamHandlers{welcome, [] {}};
  };
  net::Listening listening = net::listen_on({"127.0.0.1", 0});
  const std::string address = listening.address.text();
  const net::StreamServer impostor(std::move(listening), {{kJoinMethod, accept}}, {});
  EXPECT_TRUE(throws<InputError>([&] { const Member member(joining(address)); }, {"does not know the job's secret"}));
}

TEST(Cluster, AMemberWaitsForALateCoordinatorButNotForEver) {
  const std::string address = unused_address();
  JoinOptions hasty = joining(address);
  hasty.join_timeout = 50ms;
  EXPECT_TRUE(throws<PeerError>([&] { const Member member(hasty); }, {address, "refused", "bivy train"}));

  auto rank = std::async(std::launch::async, [&] { return Member(joining(address)).rank(); });
  std::this_thread::sleep_for(50ms);
  const Coordinator late({.listen = address, .secret = kSecret});
  EXPECT_EQ(rank.get(), 0);
}

TEST(Cluster, IgnoresProxySettings) {
  setenv("grpc_proxy", ("http://" + unused_address()).c_str(), 1);
  setenv("no_grpc_proxy", "example.invalid", 1);
  const Coordinator coordinator({.listen = "localhost:0", .secret = kSecret});
  EXPECT_EQ(Member(joining(coordinator.address())).rank(), 0);
}

TEST(Cluster, ChecksItsAddresses) {
  const Coordinator first({.secret = kSecret});
  const auto listen = [](const std::string& address) { const Coordinator c({.listen = address, .secret = kSecret}); };
  EXPECT_TRUE(throws<InputError>([&] { listen(first.address()); }, {first.address(), "in use", "--listen"}));
  EXPECT_TRUE(throws<InputError>([&] { listen("7070"); }, {"--listen", "HOST:PORT"}));
  EXPECT_EQ(Coordinator({.advertise = "gateway:7070", .secret = kSecret}).address(), "gateway:7070");
  EXPECT_TRUE(Coordinator({.advertise = "0.0.0.0:0", .secret = kSecret}).address().starts_with(net::host_name()));
}

TEST(Cluster, ReadsTheEnvironment) {
  unsetenv("BIVY_TOKEN");
  EXPECT_NE(job_secret(), job_secret());
  EXPECT_TRUE(throws<InputError>([] { join_options_from_environment("a:1"); }, {"BIVY_TOKEN"}));
  setenv("BIVY_TOKEN", "given", 1);
  setenv("BIVY_RANK", "3", 1);
  EXPECT_EQ(job_secret(), "given");
  EXPECT_EQ(join_options_from_environment("a:1").secret, "given");
  EXPECT_EQ(join_options_from_environment("a:1").rank, 3);
  setenv("BIVY_RANK", "3x", 1);
  EXPECT_TRUE(throws<InputError>([] { join_options_from_environment("a:1"); }, {"BIVY_RANK", "3x"}));
}

TEST(Worker, DISABLED_Process) {
  if (!testing::child_argument()) GTEST_SKIP();
  Member member(joining(testing::child_argument()));
  const auto echo = [&] {
    while (true) member.send(member.receive());
  };
  EXPECT_THROW(echo(), PeerError);
}

TEST(Faults, AKilledMemberIsLost) {
  Coordinator coordinator({.secret = kSecret});
  const testing::Child worker("Worker.DISABLED_Process", coordinator.address());
  expect_event(coordinator, Event::Kind::Joined);
  worker.halt(SIGKILL);
  const Event lost = expect_event(coordinator, Event::Kind::Lost);
  EXPECT_EQ(lost.member.pid, worker.pid());
  EXPECT_EQ(lost.reason, "its connection closed");
  EXPECT_TRUE(coordinator.members().empty());
}

TEST(Faults, AFrozenMemberIsLostAndABusyOneIsNot) {
  std::optional<testing::Child> worker;  // Stays frozen while the coordinator shuts down.
  Coordinator coordinator({.secret = kSecret, .workers = 2, .silence_limit = 1500ms});
  const Member busy(joining(coordinator.address()));
  expect_event(coordinator, Event::Kind::Joined);
  worker.emplace("Worker.DISABLED_Process", coordinator.address());
  expect_event(coordinator, Event::Kind::Joined);
  coordinator.send(1, huge_message());  // Widens the flow-control window beyond the socket's buffer.
  expect_event(coordinator, Event::Kind::Message);

  worker->halt(SIGSTOP);
  coordinator.send(1, huge_message());
  const Event lost = expect_event(coordinator, Event::Kind::Lost);
  EXPECT_EQ(lost.member.rank, 1);
  EXPECT_EQ(lost.reason, "it sent no heartbeat for 1.5 s");
  EXPECT_EQ(coordinator.members().size(), 1);
}

TEST(Coordinator, DISABLED_Process) {
  if (!testing::child_argument()) GTEST_SKIP();
  Coordinator coordinator({.listen = testing::child_argument(), .secret = kSecret, .silence_limit = 1s});
  while (const std::optional<Event> event = coordinator.next(1min)) {
    if (event->kind == Event::Kind::Message) coordinator.send(event->member.rank, event->message);
  }
}

TEST(Faults, ASuspendedCoordinatorKeepsItsMembersUntilTheyGiveUp) {
  JoinOptions options = joining(unused_address());
  options.silence_limit = 2500ms;
  const testing::Child coordinator("Coordinator.DISABLED_Process", options.address);
  Member member(options);
  coordinator.halt(SIGSTOP);
  std::this_thread::sleep_for(1200ms);
  coordinator.resume();
  member.send({"echo", ""});
  EXPECT_EQ(member.receive().kind, "echo");

  coordinator.halt(SIGSTOP);
  member.send(huge_message());
  EXPECT_TRUE(throws<PeerError>([&] { member.receive(); }, {"is gone", "no heartbeat for 2.5 s"}));
}

}  // namespace
}  // namespace bivy::cluster
