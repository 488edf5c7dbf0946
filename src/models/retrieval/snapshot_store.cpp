#include "models/retrieval/snapshot_store.h"

#include <fmt/format.h>

#include <charconv>
#include <set>

#include "data/storage/safetensors.h"
#include "data/storage/storage.h"
#include "models/model_files.h"
#include "models/table_files.h"

namespace bivy::models::retrieval {
namespace {

constexpr const char* kDesignsFolder = "snapshots";
/// A stream is read one stretch ahead of training, and its last checkpoint may be one behind and need its base.
constexpr int64_t kSnapshotsKept = 4;

std::set<std::string> names_in(const std::string& parent, std::string_view child) {
  const std::string folder = data::join_path(parent, child);
  std::set<std::string> names;
  if (!data::exists(folder)) return names;
  for (const data::FileInfo& entry : data::list_folder(folder)) names.emplace(data::base_name(entry.path));
  return names;
}

}  // namespace

std::string SnapshotStore::path_of_design(int64_t number) const {
  return data::join_path(data::join_path(folder_, kDesignsFolder), fmt::format("{}.json", number));
}

bool SnapshotStore::has(int64_t number) const { return data::exists(path_of_design(number)); }

Design SnapshotStore::design(int64_t number) const { return Design::parse(data::read_file(path_of_design(number))); }

Snapshot SnapshotStore::open(int64_t number) const { return open(design(number)); }

// The increments are read at once, since every shard has a part of each.
Snapshot SnapshotStore::open(const Design& design) const {
  const auto open_whole = [folder = folder_, files = design.whole](int64_t index) {
    return data::open_safetensors(table_file_in(folder, files.at(index)), /*verify=*/true);
  };
  TensorSources tensors = open_whole(0);
  for (const std::string& file : design.increments) {
    tensors.merge(sources_of(data::read_safetensors(table_file_in(folder_, file))));
  }
  return {design, std::move(tensors), [open_whole](int64_t shard) { return open_whole(shard + 1); }};
}

std::string SnapshotStore::write_file(int64_t number, const TensorMap& tensors) const {
  return write_table_file(folder_, number, tensors).name;
}

void SnapshotStore::commit(const Design& design) const {
  data::write_file(path_of_design(design.snapshot), design.to_string());
}

void SnapshotStore::adopt(const Snapshot& snapshot, int64_t number) const {
  Design design = snapshot.design();
  design.snapshot = number;
  design.increments.clear();
  design.stored_pairs = design.pairs;
  design.whole = {write_file(number, as_part(kItemsPart, snapshot.catalogue().to_tensors()))};
  for (int64_t shard = 0; shard < design.shards; ++shard) {
    design.whole.push_back(write_file(number, as_part(users_part(shard), snapshot.users(shard).to_tensors())));
  }
  commit(design);
}

void SnapshotStore::copy(int64_t number, const SnapshotStore& other) const {
  const Design own = design(number);
  const std::set<std::string> there = names_in(other.folder_, kTablesFolder);
  for (const std::string& file : own.files()) {
    if (!there.contains(file)) data::copy_file(table_file_in(folder_, file), table_file_in(other.folder_, file));
  }
  other.commit(own);
}

void SnapshotStore::prune(int64_t number) const {
  std::set<int64_t, std::greater<>> numbers;
  for (const std::string& name : names_in(folder_, kDesignsFolder)) {
    int64_t its_number = 0;
    if (std::from_chars(name.data(), name.data() + name.size(), its_number).ec == std::errc())
      numbers.insert(its_number);
  }
  std::set<std::string> unlisted = names_in(folder_, kTablesFolder);
  for (int64_t kept = 0; const int64_t its_number : numbers) {
    if (its_number > number || ++kept > kSnapshotsKept) {
      data::remove_tree(path_of_design(its_number));
      continue;
    }
    for (const std::string& file : design(its_number).files()) unlisted.erase(file);
  }
  for (const std::string& file : unlisted) data::remove_tree(table_file_in(folder_, file));
}

}  // namespace bivy::models::retrieval
