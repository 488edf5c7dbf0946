#include "cli/engine/handlers.h"
#include "graph/file.h"

namespace bivy::cli::engine {
namespace {

Session& session_of(Engine& engine) {
  if (!engine.session) throw InternalError("the engine has no session.");
  return *engine.session;
}

}  // namespace

Graph graph_in(const Message& request) {
  return read_graph(request.body.at("graph").get_ref<const std::string&>(), "the graph");
}

// Asked again when the graph has grown. The variables that were there keep their values.
Message open_session(Engine& engine, const Message& request) {
  TensorMap values = engine.session ? engine.session->variables() : TensorMap();
  values.insert(request.tensors.begin(), request.tensors.end());
  const SessionOptions options = {.threads = request.body.at("threads"), .seed = request.body.at("seed")};
  engine.session = Session(graph_in(request), options, std::move(values));
  return {};
}

Message run_session(Engine& engine, const Message& request) {
  Session& session = session_of(engine);
  std::vector<Value> fetches;
  for (const Json& port : request.body.at("fetches")) {
    fetches.push_back(session.graph().value({port.at(0), port.at(1)}));
  }
  Message reply;
  RunProfile profile;
  const bool profiles = request.body.value("profile", false);
  const TensorMap& feeds = request.tensors;
  for (const Tensor& result : profiles ? session.run(fetches, feeds, profile) : session.run(fetches, feeds)) {
    reply.tensors.emplace(std::to_string(reply.tensors.size()), result);
  }
  if (profiles) reply.body = {{"table", profile.table}, {"trace", profile.trace}};
  return reply;
}

Message session_variables(Engine& engine, const Message& /*request*/) {
  return {.tensors = session_of(engine).variables()};
}

}  // namespace bivy::cli::engine
