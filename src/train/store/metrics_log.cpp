#include "train/store/metrics_log.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <chrono>
#include <fstream>

namespace bivy::train {
namespace {

/// The length of the file through its last whole line of a step up to `last_step`.
int64_t length_through(const std::string& path, int64_t last_step) {
  std::ifstream in(path, std::ios::binary);
  int64_t read = 0;
  int64_t kept = 0;
  // A line that runs into the end of the file was torn.
  for (std::string line; last_step > 0 && std::getline(in, line) && !in.eof();) {
    read += std::ssize(line) + 1;
    const Json record = Json::parse(line, nullptr, false);
    const auto step = record.find("step");
    if (step == record.end() || !step->is_number_integer()) continue;
    if (step->get<int64_t>() > last_step) break;
    kept = read;
  }
  return kept;
}

}  // namespace

MetricsLog::MetricsLog(std::string_view path, int64_t resumed_step) : file_(path) {
  file_.truncate(length_through(std::string(path), resumed_step));
}

void MetricsLog::log_loss(const Position& position, double loss) const { log(position, "loss", loss); }

void MetricsLog::log_valid(const Position& position, const Json& metrics) const { log(position, "valid", metrics); }

void MetricsLog::log(const Position& position, std::string_view key, const Json& value) const {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  file_.append(fmt::format(R"({{"step":{},"epoch":{},"{}":{},"rows":{},"workers":{},"time":{:.6f}}})"
                           "\n",
                           position.step, position.epoch, key, value.dump(), position.rows, position.workers,
                           now.count()));
}

}  // namespace bivy::train
