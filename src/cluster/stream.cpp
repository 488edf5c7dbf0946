#include "cluster/stream.h"

#include <grpc/grpc.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/callback_generic_service.h>
#include <grpcpp/generic/generic_stub_callback.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>

#include "base/error.h"
#include "base/text.h"
#include "cluster/protocol.h"

namespace bivy::cluster {
namespace {

using namespace std::chrono_literals;

constexpr const char* kMethod = "/bivy.Coordinator/Join";

/// Takes a reference to gRPC that is never given back. Otherwise gRPC would tear itself down on a background thread
/// after its last stream, in a race with the process's exit.
void keep_grpc_running() { grpc_init(); }

/// What the two ends share. gRPC allows one write at a time, so the others queue here.
template <typename Reactor>
class Pipe : public Reactor, public Stream {
 public:
  /// The pipe keeps itself alive until gRPC is done with it.
  void start(std::shared_ptr<Stream> self, StreamHandlers handlers) {
    self_ = std::move(self);
    handlers_ = std::move(handlers);
    read_next();
  }

  void send(std::vector<std::string> frames) override {
    const std::scoped_lock lock(mutex_);
    if (closing_) return;
    std::ranges::move(frames, std::back_inserter(queue_));
    write_next();
  }

  void close() override {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
    write_next();
  }

  void cancel() override {
    const std::scoped_lock lock(mutex_);
    if (!ended_) cancel_call();
    abandon_queue();
  }

  void await_end(std::chrono::milliseconds patience) override {
    std::unique_lock lock(mutex_);
    for (size_t queued = queue_.size(); !end_.wait_for(lock, patience, [&] { return ended_; });
         queued = queue_.size()) {
      if (queue_.size() == queued) return;
    }
  }

  void OnReadDone(bool ok) override {
    grpc::Slice frame;
    if (ok) {
      const bool filled = incoming_.DumpToSingleSlice(&frame).ok();
      handlers_.on_frame(filled ? std::string_view(reinterpret_cast<const char*>(frame.begin()), frame.size()) : "");
      read_next();
    } else {
      const std::scoped_lock lock(mutex_);
      abandon_queue();
    }
  }

  void OnWriteDone(bool ok) override {
    const std::scoped_lock lock(mutex_);
    writing_ = false;
    ok ? write_next() : abandon_queue();
  }

 protected:
  void end() {
    const std::shared_ptr<Stream> self = std::move(self_);
    {
      const std::scoped_lock lock(mutex_);
      ended_ = closing_ = finished_ = true;
    }
    std::exchange(handlers_, {}).on_end();
    end_.notify_all();
  }

 private:
  virtual void finish_call() = 0;
  virtual void cancel_call() = 0;

  void read_next() {
    const std::scoped_lock lock(mutex_);
    // A server must not read once it has finished, and a client must, to reach the server's status.
    if (!finished_ || !std::is_same_v<Reactor, grpc::ServerGenericBidiReactor>) this->StartRead(&incoming_);
  }

  void write_next() {
    if (writing_ || finished_) return;
    if (!queue_.empty()) {
      const grpc::Slice frame(queue_.front());
      queue_.pop_front();
      outgoing_ = grpc::ByteBuffer(&frame, 1);
      writing_ = true;
      this->StartWrite(&outgoing_);
    } else if (closing_) {
      finished_ = true;
      finish_call();
    }
  }

  void abandon_queue() {
    queue_.clear();
    closing_ = true;
    write_next();
  }

  std::shared_ptr<Stream> self_;
  StreamHandlers handlers_;
  std::mutex mutex_;
  std::condition_variable end_;
  std::deque<std::string> queue_;
  grpc::ByteBuffer incoming_;
  grpc::ByteBuffer outgoing_;
  bool writing_ = false;
  bool closing_ = false;
  bool finished_ = false;
  bool ended_ = false;
};

class ServerPipe final : public Pipe<grpc::ServerGenericBidiReactor> {
 public:
  explicit ServerPipe(grpc::GenericCallbackServerContext* context) : context_(context) {}
  void OnDone() override { end(); }

 private:
  void finish_call() override { Finish(grpc::Status::OK); }
  void cancel_call() override { context_->TryCancel(); }

  grpc::GenericCallbackServerContext* context_;
};

class ClientPipe final : public Pipe<grpc::ClientBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>> {
 public:
  explicit ClientPipe(const std::shared_ptr<grpc::Channel>& channel) {
    grpc::GenericStubCallback(channel).PrepareBidiStreamingCall(&context_, kMethod, {}, this);
    AddHold();  // Writes start on other threads than gRPC's, until `finish_call`.
  }
  void OnDone(const grpc::Status&) override { end(); }

 private:
  void finish_call() override {
    StartWritesDone();
    RemoveHold();
  }
  void cancel_call() override { context_.TryCancel(); }

  grpc::ClientContext context_;
};

}  // namespace

std::shared_ptr<Stream> open_stream(const net::HostPort& address, StreamHandlers handlers) {
  keep_grpc_running();
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxFrameBytes);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // A shared connection would carry its back-off over from an earlier attempt.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  const std::string target = (address.host.find(':') == std::string::npos ? "ipv4:" : "ipv6:") + address.text();
  auto pipe =
      std::make_shared<ClientPipe>(grpc::CreateCustomChannel(target, grpc::InsecureChannelCredentials(), arguments));
  pipe->start(pipe, std::move(handlers));
  pipe->StartCall();
  return pipe;
}

struct StreamServer::Service final : grpc::CallbackGenericService {
  grpc::ServerGenericBidiReactor* CreateReactor(grpc::GenericCallbackServerContext* context) override {
    if (context->method() != kMethod) return CallbackGenericService::CreateReactor(context);
    const auto pipe = std::make_shared<ServerPipe>(context);
    pipe->start(pipe, accept(pipe));
    return pipe.get();
  }

  Accept accept;
  std::unique_ptr<grpc::Server> server;
};

StreamServer::StreamServer(const net::HostPort& address, Accept accept) : service_(std::make_unique<Service>()) {
  keep_grpc_running();
  service_->accept = std::move(accept);
  grpc::ServerBuilder builder;
  // gRPC would log why it cannot listen, and not tell us.
  builder.AddListeningPort(net::listenable(address).text(), grpc::InsecureServerCredentials(), &port_);
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.SetMaxReceiveMessageSize(kMaxFrameBytes);
  builder.RegisterCallbackGenericService(service_.get());
  service_->server = builder.BuildAndStart();
  if (!service_->server)
    throw InputError("cannot listen on {}. Pass --listen with a free port.", quote(address.text()));
}

// Shutdown can outlast its deadline while a write to a frozen peer is stuck, so it runs on a thread that we can leave.
StreamServer::~StreamServer() {
  std::packaged_task<void()> shut_down([service = std::move(service_)]() mutable {
    service->server->Shutdown(std::chrono::system_clock::now() + 1s);
    service.reset();
  });
  const std::future<void> done = shut_down.get_future();
  std::thread thread(std::move(shut_down));
  done.wait_for(1500ms) == std::future_status::ready ? thread.join() : thread.detach();
}

}  // namespace bivy::cluster
