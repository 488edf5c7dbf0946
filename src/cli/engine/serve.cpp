#include <array>
#include <cstdlib>

#include "base/text.h"
#include "base/version.h"
#include "cli/commands.h"
#include "cli/engine/handlers.h"
#include "cli/stop_signals.h"
#include "data/storage/leftovers.h"

namespace bivy::cli {
namespace engine {
namespace {

/// Goes up with any change to the messages. python/bivy/_engine.py has the same number.
constexpr int kProtocol = 9;

Message hello(Engine& /*engine*/, const Message& /*request*/) {
  return {.body = {{"protocol", kProtocol}, {"version", version()}}};
}

struct Row {
  std::string_view name;
  Handler handler;
};

constexpr auto kHandlers = std::to_array<Row>({
    {"hello", hello},
    {"check_onnx", check_onnx},
    {"import_onnx", import_onnx},
    {"onnx_operators", onnx_operators},
    {"run_onnx", run_onnx},
    {"open_cluster", open_cluster},
    {"close_cluster", close_cluster},
    {"open_session", open_session},
    {"run_session", run_session},
    {"session_variables", session_variables},
    {"check_model", check_model},
    {"save_model", save_model},
    {"export_model", export_model},
    {"model_weights", model_weights},
    {"nearest_words", nearest_words},
    {"train", train_model},
    {"predict", predict},
    {"evaluate", evaluate},
    {"explain", explain},
    {"recommend", recommend},
    {"drift", drift},
    {"compare", compare},
    {"inspect", inspect},
    {"check_cluster", check_cluster},
    {"read_text", read_text},
    {"run_status", run_status},
    {"stop_run", stop_run},
    {"roll_back", roll_back},
    {"spark_files", spark_files},
});

/// Ends the process when Python hangs up, unless a job has said that it will stop by itself.
class Lifeline {
 public:
  explicit Lifeline(const Channel& channel)
      : watcher_([this, &channel](const std::stop_token& stop) { watch(channel, stop); }) {}

  bool cut() {
    heeded_ = true;
    return cut_;
  }

 private:
  void watch(const Channel& channel, const std::stop_token& stop) {
    constexpr int kMoment = 20;
    while (!channel.hung_up(kMoment)) {
      if (stop.stop_requested()) return;
    }
    if (!heeded_) {
      data::remove_leftovers();
      std::_Exit(0);
    }
    cut_ = true;
  }

  std::atomic<bool> heeded_ = false;
  std::atomic<bool> cut_ = false;
  std::jthread watcher_;
};

Message answer(Engine& engine, const Message& request) {
  const auto failure = [](const char* text, bool input) { return Message{{{"error", text}, {"input", input}}}; };
  try {
    const auto name = request.body.at("do").get<std::string>();
    const auto* const row = std::ranges::find(kHandlers, name, &Row::name);
    if (row == kHandlers.end()) throw Error("the engine cannot do {}.", quote(name));
    Message reply = row->handler(engine, request);
    reply.body = {{"result", std::move(reply.body)}};
    return reply;
  } catch (const InputError& error) {
    return failure(error.what(), true);
  } catch (const std::bad_alloc&) {
    return failure("out of memory.", false);
  } catch (const std::exception& error) {
    return failure(error.what(), false);
  }
}

}  // namespace
}  // namespace engine

void engine_command() {
  StopSignals signals({SIGINT, SIGTERM});
  const engine::Channel channel;
  engine::Lifeline lifeline(channel);
  engine::Engine engine = {.channel = channel, .wants_stop = [&] { return lifeline.cut() || signals.received(); }};
  while (const std::optional<engine::Message> request = channel.receive())
    channel.send(engine::answer(engine, *request));
}

}  // namespace bivy::cli
