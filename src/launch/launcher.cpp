#include "launch/launcher.h"

#include <array>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "launch/engines.h"

namespace bivy::launch {
namespace {

using namespace std::chrono_literals;

struct Engine {
  std::string_view name;
  LaunchDefaults defaults;
  std::unique_ptr<Launcher> (*launch)(const LaunchRequest&);
};

constexpr std::array kEngines = {
    Engine{"local", {"127.0.0.1:0", 60s}, launch_local},
    Engine{"manual", {"0.0.0.0:0", 30min}, launch_manual},
};

const Engine& engine_named(std::string_view on) {
  std::vector<std::string> names;
  for (const Engine& engine : kEngines) {
    if (engine.name == on) return engine;
    names.emplace_back(engine.name);
  }
  throw InputError("--on is {}, which this release does not have. Use one of {}.{}", quote(on), quote_list(names),
                   did_you_mean(on, names));
}

}  // namespace

LaunchDefaults launch_defaults(std::string_view on) { return engine_named(on).defaults; }

std::unique_ptr<Launcher> make_launcher(std::string_view on, const LaunchRequest& request) {
  return engine_named(on).launch(request);
}

}  // namespace bivy::launch
