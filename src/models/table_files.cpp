#include "models/table_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/text.h"
#include "data/storage/mapped_file.h"
#include "data/storage/safetensors.h"
#include "data/storage/storage.h"
#include "keyed/segment.h"
#include "models/model_files.h"
#include "params/layout.h"

namespace bivy::models {
namespace {

constexpr int64_t kLargeTableBytes = int64_t{32} << 20;

TensorMap segments_in(const std::string& folder, const std::string& name, bool copies) {
  const std::optional<uint64_t> checksum = checksum_in_name(name);
  if (!checksum) throw InputError("the model in {} lists {}, which is no file of a table.", folder, quote(name));
  const std::string path = table_file_in(folder, name);
  const auto refuse = [&](std::string_view fault) {
    return InputError("{}, which has rows of the model's keyed tables, {}. Copy the whole model again.", path, fault);
  };
  if (!data::exists(path)) throw refuse("is missing");
  const data::MappedFile file = data::MappedFile::of(path, copies);
  if (file.checksum() != checksum) throw refuse("is damaged");
  TensorMap segments;
  for (auto& [tensor, values] : data::view_safetensors(file, path)) {
    std::optional<keyed::PartName> part = keyed::PartName::parse(tensor);
    if (!part) throw refuse("has other tensors too");
    part->is_best = false;
    segments[part->text()] = std::move(values);
  }
  return segments;
}

}  // namespace

TensorSources TableFiles::open_keyed(const std::string& folder, const std::vector<std::string>& names) {
  std::map<std::string, TensorMap> wanted;
  TensorSources segments;
  for (const std::string& name : names) {
    // It is kept at once, so that a model that is refused for another file does not cost this one again.
    if (!kept_.contains(name)) kept_[name] = segments_in(folder, name, copies_);
    segments.merge(sources_of(wanted[name] = kept_.at(name)));
  }
  kept_ = std::move(wanted);
  return segments;
}

void TableFiles::map_plain(std::string_view path, const Graph& graph, TensorSources& weights) const {
  const std::vector<std::string> tables = large_tables_among(weights, graph);
  if (tables.empty()) return;
  const TensorMap views = data::view_safetensors(data::MappedFile::of(path, copies_), path);
  for (const std::string& name : tables) {
    if (const auto view = views.find(name); view != views.end()) weights.at(name) = TensorSource(view->second);
  }
}

std::vector<std::string> large_tables_among(const TensorSources& weights, const Graph& graph) {
  std::vector<std::string> names;
  std::optional<params::Layout> layout;
  for (const auto& [name, source] : weights) {
    const bool is_large = source.bytes() >= kLargeTableBytes && graph.variables().contains(name) &&
                          graph.variables().at(name).role == Variable::Role::Parameter;
    if (is_large && !layout) layout.emplace(graph, 1, /*holds_all=*/false);
    if ((is_large && layout->tables().contains(name)) || keyed::PartName::parse(name)) names.push_back(name);
  }
  return names;
}

std::string table_file_name(int64_t step, uint64_t checksum) {
  return fmt::format("{}-{:016x}.safetensors", step, checksum);
}

std::optional<uint64_t> checksum_in_name(std::string_view name) {
  const char* const begin = name.data();
  const char* const end = begin + name.size();
  int64_t step = 0;
  uint64_t checksum = 0;
  const char* const dash = std::from_chars(begin, end, step).ptr;
  if (dash != end) std::from_chars(dash + 1, end, checksum, 16);
  return table_file_name(step, checksum) == name ? std::optional(checksum) : std::nullopt;
}

}  // namespace bivy::models
