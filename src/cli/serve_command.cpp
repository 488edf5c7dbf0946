#include "cli/serve_command.h"

#include <fmt/format.h>
#include <malloc.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <functional>

#include "base/limits.h"
#include "base/text.h"
#include "cli/progress.h"
#include "cli/stop_signals.h"
#include "features/spelling.h"
#include "launch/hugging_face.h"
#include "models/device.h"
#include "models/table_files.h"
#include "net/address.h"
#include "train/kind/model_kind.h"
#include "train/rows/model_source.h"
#include "train/run/checkpoint_model.h"
#include "train/run/run_logs.h"

namespace bivy::cli {
namespace {

using namespace std::chrono_literals;

constexpr unsigned kSecondsToDrain = 25;

void log_for_server(std::string_view line) { tell(train::stamped(line)); }

bool suits_url(unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.'; }

std::string name_for(const std::string& run, const ServeFlags& flags) {
  if (!std::ranges::all_of(flags.name, suits_url))
    throw InputError("--name: use only letters, digits, -, _ and a point.");
  if (!flags.name.empty()) return flags.name;
  std::filesystem::path path = std::filesystem::path(data::absolute_path(run)).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  std::string name = data::file_info(run).kind == data::FileKind::File ? path.stem() : path.filename();
  std::ranges::replace_if(name, std::not_fn(suits_url), '_');
  return name;
}

std::string token_for(const ServeFlags& flags) {
  if (flags.token_file.empty()) {
    const char* given = std::getenv("BIVY_SERVE_TOKEN");
    if (given == nullptr) return "";
    if (const std::string_view token = features::trim(given); !token.empty()) return std::string(token);
    throw InputError("BIVY_SERVE_TOKEN is empty. Put a long random token in it, or unset it to let everyone in.");
  }
  std::string token(features::trim(data::read_file(flags.token_file, 1)));
  if (token.empty()) throw InputError("--token-file: {} is empty. Put a long random token in it.", flags.token_file);
  return token;
}

/// `files` keeps the tables of the last version, so that only their increments are read for the next.
serve::Version load(const std::string& run, const train::Job& job, const serve::Hardware& hardware,
                    models::TableFiles& files) {
  if (train::is_onnx(run)) {
    return {.number = 1, .model = serve::serve_model(train::open_model(run, job, log_for_server), hardware)};
  }
  models::StoredModel stored =
      train::is_checkpoint(run) ? train::open_model_or_checkpoint(run) : models::open_model(run, files);
  train::prepare_for_use(stored.model, job);
  const train::ModelKind& kind = train::kind_of(stored.model);
  const int64_t number = stored.version;
  return {.number = number, .model = kind.serve(std::move(stored), run, hardware)};
}

}  // namespace

void serve_command(const std::string& model, const ServeFlags& flags, const train::Job& job) {
  const std::string run = launch::imported_model(model, log_for_server);
  StopSignals signals({SIGINT, SIGTERM});
  keep_freed_memory();
  const serve::Hardware hardware{static_cast<int>(job.integer("threads").value_or(usable_cores())),
                                 models::open_device(*job.text("device"))};
  const std::string token = token_for(flags);

  models::TableFiles files(/*copies=*/true);
  const std::string given = model == run ? run : model.substr(launch::kHuggingFace.size());
  serve::Watcher watcher(run, name_for(given, flags), [&] { return load(run, job, hardware, files); });
  serve::Meter meter;
  serve::Routes routes(watcher, meter, token, flags.queue);
  const serve::HttpServer server(flags.http, routes);
  log_for_server(fmt::format("Serving at {0}/v1/models/{1}:predict and {0}/v2/models/{1}/infer", server.url(),
                             watcher.current().name));
  if (token.empty() && flags.http.host != "localhost" && !net::is_loopback(flags.http.host)) {
    log_for_server("Anyone who reaches this port can use the model. To stop that, pass --token-file.");
  }
  for (; !signals.received(); std::this_thread::sleep_for(250ms)) {
    if (!server.is_listening()) throw Error("the server can take no more connections.");
    const serve::Watcher::Change change = watcher.look(log_for_server);
    if (change == serve::Watcher::Change::None) continue;
    meter.count_reload(change == serve::Watcher::Change::Reloaded);
    malloc_trim(0);
  }
  routes.drain();
  log_for_server("Stopping, after the requests in hand.");
  std::signal(SIGALRM, [](int) { _exit(1); });  // a client may never finish its request
  alarm(kSecondsToDrain);
}

}  // namespace bivy::cli
