#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "cli/engine/channel.h"
#include "launch/engine.h"
#include "session/session.h"
#include "train/options/job.h"

// What the engine does for each request. The table in serve.cpp names them.
namespace bivy::cli::engine {

/// What lasts from one request to the next.
struct Engine {
  const Channel& channel;
  /// Whether Python has hung up. Until a handler first asks, that ends the process at once.
  std::function<bool()> wants_stop;
  std::optional<Cluster> cluster;
  std::optional<Session> session;

  /// A line for the user.
  void note(std::string_view text) const { channel.send({.body = {{"note", text}}}); }
};

/// What a handler throws is raised in Python.
using Handler = Message (*)(Engine& engine, const Message& request);

/// The graph in a request's "graph", without the first values of its variables, which are the request's tensors.
Graph graph_in(const Message& request);
/// The job of a request's "options".
train::Job options_in(const Message& request);

Message open_cluster(Engine& engine, const Message& request);
Message close_cluster(Engine& engine, const Message& request);
Message open_session(Engine& engine, const Message& request);
Message run_session(Engine& engine, const Message& request);
Message session_variables(Engine& engine, const Message& request);

Message check_model(Engine& engine, const Message& request);
Message save_model(Engine& engine, const Message& request);
Message export_model(Engine& engine, const Message& request);
Message model_weights(Engine& engine, const Message& request);
Message nearest_words(Engine& engine, const Message& request);

Message train_model(Engine& engine, const Message& request);
Message predict(Engine& engine, const Message& request);
Message evaluate(Engine& engine, const Message& request);
Message explain(Engine& engine, const Message& request);
Message recommend(Engine& engine, const Message& request);
Message drift(Engine& engine, const Message& request);
Message compare(Engine& engine, const Message& request);
Message inspect(Engine& engine, const Message& request);
Message check_cluster(Engine& engine, const Message& request);

Message read_text(Engine& engine, const Message& request);
Message run_status(Engine& engine, const Message& request);
Message stop_run(Engine& engine, const Message& request);
Message roll_back(Engine& engine, const Message& request);
Message spark_files(Engine& engine, const Message& request);

/// What starts the job's workers. That may be Python, in its own Spark session.
std::unique_ptr<launch::Engine> engine_for(const Engine& engine, const Message& request, const train::Job& job);

Message import_onnx(Engine& engine, const Message& request);
Message check_onnx(Engine& engine, const Message& request);
Message run_onnx(Engine& engine, const Message& request);
Message onnx_operators(Engine& engine, const Message& request);

}  // namespace bivy::cli::engine
