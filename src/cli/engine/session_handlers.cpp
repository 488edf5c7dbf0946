#include "cli/engine/handlers.h"
#include "graph/file.h"
#include "session/cluster_spec.h"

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

Message open_cluster(Engine& engine, const Message& request) {
  const Json& body = request.body;
  const std::chrono::duration<double> wait(body.at("wait").get<double>());
  if (body.contains("spec")) {
    engine.cluster.emplace(session::spec_from(body["spec"], "the cluster"),
                           ClusterOptions{.secret = body.at("secret"), .wait = wait});
  } else {
    const std::map<std::string, int> counts = body.at("counts");
    train::Job job = options_in(request);
    job.set("workers", int64_t{session::total_of(counts)});
    engine.cluster.emplace(counts, *engine_for(engine, request, job), wait);
  }
  return {.body = {{"spec", engine.cluster->spec()}, {"secret", engine.cluster->secret()}}};
}

Message close_cluster(Engine& engine, const Message& /*request*/) {
  engine.cluster.reset();
  return {};
}

// Asked again when the graph has grown.
Message open_session(Engine& engine, const Message& request) {
  const Json& body = request.body;
  const SessionOptions options = {.threads = body.at("threads"), .seed = body.at("seed"), .device = body.at("device")};
  if (engine.session) {
    engine.session->adopt(graph_in(request), request.tensors);
  } else if (engine.cluster) {
    engine.session.emplace(graph_in(request), *engine.cluster, options, request.tensors);
  } else {
    engine.session.emplace(graph_in(request), options, request.tensors);
  }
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
