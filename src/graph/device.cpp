#include "graph/device.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/error.h"
#include "base/text.h"

namespace bivy {
namespace {

constexpr char kBeside = '@';

std::optional<int> index_in(std::string_view text) {
  int index = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), index);
  return error == std::errc() && end == text.end() && index >= 0 ? std::optional(index) : std::nullopt;
}

bool take_part(Device& device, std::string part) {
  if (part.starts_with("job:")) return device.job.empty() && is_job_name(device.job = part.substr(4));
  if (part.starts_with("task:")) return !device.task && (device.task = index_in(part.substr(5)));
  if (part == "replica:0") return true;
  if (part.starts_with("device:")) part.erase(0, 7);
  for (char& c : part) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  const std::vector<std::string> fields = split(part, ':');
  const std::optional<int> index = fields.size() == 2 ? index_in(fields[1]) : std::optional(0);
  const bool known = fields[0] == "cpu" || fields[0] == "gpu" || fields[0] == "xla";
  if (!known || !index || fields.size() > 2 || !device.unit.empty()) return false;
  device.unit = fmt::format("{}:{}", fields[0], *index);
  return true;
}

}  // namespace

bool is_job_name(std::string_view name) {
  return !name.empty() &&
         std::ranges::all_of(name, [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; });
}

Device Device::parse(std::string_view name) {
  if (name.starts_with(kBeside) && index_in(name.substr(1))) return {.beside = index_in(name.substr(1))};
  Device device;
  for (const std::string& part : split(name, '/')) {
    if (part.empty() || take_part(device, part)) continue;
    throw InputError("there is no device {}. Write /job:NAME/task:N/cpu:0, or some of those parts.", quote(name));
  }
  return device;
}

std::string Device::text() const {
  if (beside) return kBeside + std::to_string(*beside);
  return (job.empty() ? "" : "/job:" + job) + (task ? "/task:" + std::to_string(*task) : "") +
         (unit.empty() ? "" : "/" + unit);
}

Device Device::within(const Device& outer) const {
  Device whole = *this;
  if (job.empty()) whole.job = outer.job;
  if (!task && (whole.job == outer.job || outer.job.empty())) whole.task = outer.task;
  if (unit.empty()) whole.unit = outer.unit;
  return whole;
}

}  // namespace bivy
