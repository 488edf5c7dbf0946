#include "models/retrieval/snapshot.h"

#include <fmt/format.h>

#include <charconv>
#include <map>

#include "data/storage/safetensors.h"
#include "data/storage/storage.h"

namespace bivy::models::retrieval {
namespace {

constexpr std::string_view kSnapshotPrefix = "events-";
constexpr const char* kDesignFile = "design.json";
/// A stream is read one stretch ahead of training, and its last checkpoint may be one behind and need its base.
constexpr int64_t kSnapshotsKept = 4;

std::vector<std::string> saved_parts(const Design& design) {
  std::vector<std::string> parts = {Snapshot::kItems};
  for (int64_t shard = 0; shard < design.shards; ++shard) parts.push_back(Snapshot::users_part(shard));
  return parts;
}

}  // namespace

Snapshot::Snapshot(std::string_view parent, int64_t number)
    : folder_(data::join_path(parent, fmt::format("{}{}", kSnapshotPrefix, number))) {}

void Snapshot::prune(std::string_view parent, int64_t number) {
  if (!data::exists(parent)) return;
  std::map<int64_t, std::string, std::greater<>> folders;
  for (const data::FileInfo& entry : data::list_folder(parent)) {
    const std::string_view name = data::base_name(entry.path);
    if (!name.starts_with(kSnapshotPrefix)) continue;
    int64_t its_number = 0;
    std::from_chars(name.data() + kSnapshotPrefix.size(), name.data() + name.size(), its_number);
    folders[its_number] = entry.path;
  }
  for (int64_t kept = 0; const auto& [its_number, folder] : folders) {
    if (its_number > number || ++kept > kSnapshotsKept) data::remove_tree(folder);
  }
}

TensorSources Snapshot::open(std::string_view part) const {
  return data::open_safetensors(data::join_path(folder_, part), /*verify=*/true);
}

void Snapshot::write(std::string_view part, const TensorMap& tensors) const {
  data::write_safetensors(data::join_path(folder_, part), tensors);
}

Design Snapshot::design() const { return Design::parse(data::read_file(data::join_path(folder_, kDesignFile))); }

void Snapshot::write_design(const Design& design) const {
  data::write_file(data::join_path(folder_, kDesignFile), design.to_string());
}

void Snapshot::copy_to(const Snapshot& other) const {
  const Design own = design();
  for (const std::string& part : saved_parts(own)) {
    data::copy_file(data::join_path(folder_, part), data::join_path(other.folder_, part));
  }
  other.write_design(own);
}

TensorSources Snapshot::as_attachments() const {
  TensorSources all;
  for (const std::string& part : saved_parts(design())) {
    for (const auto& [name, source] : open(part)) {
      // NOLINTNEXTLINE(modernize-type-traits): it mistakes a captured structured binding
      const auto read = [path = data::join_path(folder_, part), name](Range rows) {
        return data::open_safetensors(path, /*verify=*/false).at(name).copy(rows);
      };
      all.emplace(name_in_model(part, name), TensorSource(source.dtype, source.shape, read));
    }
  }
  return all;
}

void Snapshot::take_from(const Design& design, const TensorSources& weights) const {
  for (const std::string& part : saved_parts(design)) {
    data::write_safetensors(data::join_path(folder_, part), part_of(weights, part));
  }
  write_design(design);
}

std::string name_in_model(std::string_view part, std::string_view tensor) {
  return fmt::format("retrieval/{}/{}", part, tensor);
}

TensorSources part_of(const TensorSources& weights, std::string_view part) {
  const std::string prefix = name_in_model(part, "");
  TensorSources own;
  for (auto next = weights.lower_bound(prefix); next != weights.end() && next->first.starts_with(prefix); ++next) {
    own.emplace(next->first.substr(prefix.size()), next->second);
  }
  return own;
}

}  // namespace bivy::models::retrieval
