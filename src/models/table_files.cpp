#include "models/table_files.h"

#include <fmt/format.h>
#include <xxhash.h>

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

TensorMap tensors_in(const std::string& folder, const std::string& name, bool copies) {
  const std::optional<uint64_t> checksum = checksum_in_name(name);
  if (!checksum) throw InputError("the model in {} lists {}, which is no file of a table.", folder, quote(name));
  const std::string path = table_file_in(folder, name);
  const auto refuse = [&](std::string_view fault) {
    return InputError("{}, which has rows of the model's tables, {}. Copy the whole model again.", path, fault);
  };
  if (!data::exists(path)) throw refuse("is missing");
  const data::MappedFile file = data::MappedFile::of(path, copies);
  if (file.checksum() != checksum) throw refuse("is damaged");
  TensorMap tensors;
  for (auto& [tensor, values] : data::view_safetensors(file, path)) {
    const std::optional<keyed::PartName> part = keyed::PartName::parse(tensor);
    tensors[tensor.substr(part && part->is_best ? keyed::kBestPrefix.size() : 0)] = std::move(values);
  }
  return tensors;
}

std::string table_file_name(int64_t step, uint64_t checksum) {
  return fmt::format("{}-{:016x}.safetensors", step, checksum);
}

}  // namespace

TensorSources TableFiles::open(const std::string& folder, const std::vector<std::string>& names) {
  std::map<std::string, TensorMap> wanted;
  TensorSources tensors;
  for (const std::string& name : names) {
    // It is kept at once, so that a model that is refused for another file does not cost this one again.
    if (!kept_.contains(name)) kept_[name] = tensors_in(folder, name, copies_);
    tensors.merge(sources_of(wanted[name] = kept_.at(name)));
  }
  kept_ = std::move(wanted);
  return tensors;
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

WrittenFile write_table_file(std::string_view folder, int64_t step, const TensorMap& tensors) {
  std::string bytes;
  data::emit_safetensors(tensors, [&](std::string_view more) { bytes += more; });
  WrittenFile file{table_file_name(step, XXH3_64bits(bytes.data(), bytes.size())), std::ssize(bytes)};
  data::write_file(table_file_in(folder, file.name), bytes);
  return file;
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
