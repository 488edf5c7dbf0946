#include "train/run/checkpoints.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>
#include <xxhash.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "data/storage/safetensors.h"
#include "data/storage/storage.h"
#include "keyed/tables.h"
#include "models/model_files.h"
#include "models/table_files.h"

namespace bivy::train {
namespace {

constexpr int kFormat = 1;
constexpr int kKept = 3;
constexpr std::string_view kPrefix = "step-";
constexpr const char* kManifest = "manifest.json";
constexpr const char* kLayout = "layout.json";
constexpr const char* kState = "state.cbor";  // CBOR, because JSON cannot hold an infinite best loss

/// A finished checkpoint that is no longer as it was written.
class Damage : public Error {
 public:
  using Error::Error;
};

std::string checksum_text(XXH64_hash_t hash) { return fmt::format("{:016x}", hash); }

std::string step_folder(std::string_view root, int64_t step) {
  return data::join_path(root, fmt::format("{}{}", kPrefix, step));
}

bool is_finished(std::string_view folder) { return data::exists(data::join_path(folder, kManifest)); }

/// The steps that have a folder, finished or not, newest first.
std::vector<int64_t> steps_in(std::string_view root) {
  std::vector<int64_t> steps;
  if (!data::exists(root)) return steps;
  for (const data::FileInfo& entry : data::list_folder(root)) {
    const std::string_view name = data::base_name(entry.path);
    int64_t step = 0;
    if (name.starts_with(kPrefix)) std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), step);
    if (entry.kind == data::FileKind::Folder && entry.path == step_folder(root, step)) steps.push_back(step);
  }
  std::ranges::sort(steps, std::greater());
  return steps;
}

/// The manifest goes first, so that a removal cut short looks unfinished and not damaged.
void remove_checkpoint(std::string_view folder) {
  data::remove_tree(data::join_path(folder, kManifest));
  data::remove_tree(folder);
}

struct Shard {
  TensorMap pieces;
  std::map<std::string, int64_t> first_rows;
  int64_t bytes = 0;
};

/// A scalar counts as one row.
int64_t row_count(const Tensor& tensor) { return tensor.shape().empty() ? 1 : tensor.rows(); }

Tensor row_range(const Tensor& tensor, int64_t first, int64_t count) {
  return tensor.shape().empty() ? tensor : tensor.slice_rows(first, count);
}

std::vector<Shard> cut_into_shards(const TensorMap& tensors, int64_t shard_bytes) {
  std::vector<Shard> shards;
  for (const auto& [name, tensor] : tensors) {
    if (tensor.size() == 0) continue;
    const int64_t row_bytes = std::ssize(tensor.bytes()) / row_count(tensor);
    for (int64_t first = 0; first < row_count(tensor);) {
      if (shards.empty() || shards.back().bytes + row_bytes > shard_bytes) shards.emplace_back();
      Shard& shard = shards.back();
      const int64_t count = std::clamp<int64_t>((shard_bytes - shard.bytes) / row_bytes, 1, row_count(tensor) - first);
      shard.pieces[name] = row_range(tensor, first, count);
      shard.first_rows[name] = first;
      shard.bytes += count * row_bytes;
      first += count;
    }
  }
  return shards;
}

/// Writes one checkpoint's files, noting their checksums for the manifest.
class Writer {
 public:
  Writer(std::string folder, std::map<std::string, std::string> checksums)
      : folder_(std::move(folder)), checksums_(std::move(checksums)) {}

  const std::map<std::string, std::string>& checksums() const { return checksums_; }

  /// By their names.
  void add_texts(const std::map<std::string, std::string>& texts) {
    std::vector<std::function<void()>> writes;
    for (const auto& text : texts) {
      checksums_[text.first] = checksum_text(XXH3_64bits(text.second.data(), text.second.size()));
      writes.emplace_back([&] { data::write_file(data::join_path(folder_, text.first), text.second); });
    }
    data::in_any_order(folder_, writes);
  }

  void add_tensors(const std::string& name, const TensorMap& tensors) {
    const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> hash(XXH3_createState(), XXH3_freeState);
    BIVY_CHECK(XXH3_64bits_reset(hash.get()) == XXH_OK);
    data::NewFile file(data::join_path(folder_, name));
    data::emit_safetensors(tensors, [&](std::string_view bytes) {
      XXH3_64bits_update(hash.get(), bytes.data(), bytes.size());
      file.write(bytes);
    });
    file.commit();
    checksums_[name] = checksum_text(XXH3_64bits_digest(hash.get()));
  }

  void finish(int64_t step) const {
    const Json manifest = {{"format", kFormat}, {"step", step}, {"xxh3", checksums_}};
    data::write_file(data::join_path(folder_, kManifest), manifest.dump(2) + "\n");
  }

 private:
  std::string folder_;
  std::map<std::string, std::string> checksums_;
};

/// Reads one finished checkpoint. Damage shows as Damage or Json::exception; a failing disk is passed on as it is.
class Reader : public std::enable_shared_from_this<Reader> {
 public:
  Reader(std::string root, int64_t step)
      : root_(std::move(root)),
        folder_(step_folder(root_, step)),
        step_(step),
        manifest_(Json::parse(data::read_file(data::join_path(folder_, kManifest)))) {
    const auto format = manifest_.at("format").get<int64_t>();
    if (format > kFormat) {
      throw InputError("{} is in checkpoint format {}, and this Bivy reads up to {}. Resume with a newer Bivy.",
                       folder_, format, kFormat);
    }
    if (format != kFormat || manifest_.at("step") != step) throw Damage("{} is of another checkpoint", kManifest);
    layout_ = Json::parse(verified(kLayout));
  }

  void verify_shards() const {
    for (const auto& [file, first_rows] : layout_.at("shards").items()) verified(file);
    for (const TablePiece& piece : pieces()) {
      for (const std::string& file : {piece.for_model.name, piece.for_training.name}) verified(file);
    }
  }

  TablePieces pieces() const { return pieces_in(layout_); }

  Checkpoint checkpoint() {
    for (const auto& [file, first_rows] : layout_.at("shards").items()) {
      for (const auto& [name, first] : first_rows.items()) files_[name].emplace(first, file);
    }
    TensorSources tensors;
    for (const auto& [name, type] : layout_.at("tensors").items()) {
      tensors.try_emplace(name, dtype_named(type.at("dtype").get<std::string>()), type.at("shape").get<Extents>(),
                          nullptr);
    }
    for (const TablePiece& piece : pieces()) {
      for (const TablePiece::File* file : {&piece.for_model, &piece.for_training}) {
        for (const auto& [name, source] : file->tensors) files_[name].emplace(0, file->name);
        tensors.insert(file->tensors.begin(), file->tensors.end());
      }
    }
    for (auto& [name, source] : tensors) {
      source.read = [reader = shared_from_this(), key = name, whole = source](Range rows) {
        return reader->read(key, whole, rows);
      };
    }
    return {step_, std::move(tensors), std::make_shared<Json>(Json::from_cbor(verified(kState)))};
  }

 private:
  std::string verified(const std::string& name) const {
    const std::optional<uint64_t> of_table = models::checksum_in_name(name);
    const std::string path = of_table ? models::table_file_in(root_, name) : data::join_path(folder_, name);
    if (!data::exists(path)) throw Damage("{} is missing", of_table ? path : name);
    std::string bytes = data::read_file(path);
    const Json expected = of_table ? Json(checksum_text(*of_table)) : manifest_.at("xxh3").at(name);
    if (expected != checksum_text(XXH3_64bits(bytes.data(), bytes.size()))) {
      throw Damage("{} does not match its checksum", of_table ? path : name);
    }
    return bytes;
  }

  const TensorMap& shard(const std::string& file) try {
    if (file == open_file_) return open_shard_;
    open_file_.clear();
    open_shard_.clear();
    open_shard_ = data::parse_safetensors(verified(file), data::join_path(folder_, file));
    open_file_ = file;
    return open_shard_;
  } catch (const Damage& damage) {
    throw InputError("{} is damaged: {}. Run the job again with --resume.", folder_, damage.what());
  }

  // Rows that no shard has are zeros: a server makes an optimizer's state only once it has had a gradient.
  Tensor read(const std::string& name, const TensorSource& whole, Range rows) {
    Tensor result(whole.dtype, whole.shape_of_rows(rows.size()));
    const std::map<int64_t, std::string>& files = files_[name];
    auto file = files.upper_bound(rows.begin);
    if (file != files.begin()) --file;
    for (; file != files.end() && file->first < rows.end; ++file) {
      const Tensor& piece = shard(file->second).at(name);
      BIVY_CHECK(piece.dtype() == whole.dtype && piece.shape() == whole.shape_of_rows(row_count(piece)));
      const int64_t first = std::max(file->first, rows.begin);
      const int64_t count = std::min(file->first + row_count(piece), rows.end) - first;
      if (count <= 0) continue;
      std::ranges::copy(row_range(piece, first - file->first, count).bytes(),
                        row_range(result, first - rows.begin, count).bytes().begin());
    }
    return result;
  }

  std::string root_;
  std::string folder_;
  int64_t step_;
  Json manifest_;
  Json layout_;
  /// For each tensor, the file that begins at each row.
  std::map<std::string, std::map<int64_t, std::string>> files_;
  std::string open_file_;
  TensorMap open_shard_;
};

/// None if the finished checkpoint's layout is damaged.
TablePieces sound_pieces(const std::string& root, int64_t step) try {
  return Reader(root, step).pieces();
} catch (const Damage&) {
  return {};
} catch (const Json::exception&) {
  return {};
}

}  // namespace

std::string Checkpoints::write_shards(int64_t step, const TensorMap& tensors, int64_t generation, int writer,
                                      const Portions& portions) const {
  Writer files(step_folder(folder_, step), {});
  Json layout = {{"tensors", Json::object()}, {"shards", Json::object()}};
  for (const auto& [name, tensor] : tensors) {
    Extents shape = tensor.shape();
    if (portions.contains(name)) shape.at(0) = portions.at(name).of_rows;
    layout["tensors"][name] = {{"dtype", name_of(tensor.dtype())}, {"shape", shape}};
  }
  const std::string mark =
      (writer == 0 ? "" : fmt::format("-of{}", writer)) + (generation == 0 ? "" : fmt::format("-{}", generation));
  for (Shard& shard : cut_into_shards(tensors, shard_bytes_)) {
    const std::string file = fmt::format("shard-{:05}{}.safetensors", layout["shards"].size(), mark);
    files.add_tensors(file, shard.pieces);
    for (auto& [name, first] : shard.first_rows) first += portions.contains(name) ? portions.at(name).first_row : 0;
    layout["shards"][file] = shard.first_rows;
  }
  return Json::array({layout, files.checksums()}).dump();
}

TableDraft Checkpoints::draft_tables(int64_t step, const keyed::Tables& tables) const {
  for (const int64_t earlier : tables.empty() ? std::vector<int64_t>() : steps_in(folder_)) {
    if (earlier < step && is_finished(step_folder(folder_, earlier))) {
      return {folder_, tables, step, sound_pieces(folder_, earlier), earlier};
    }
  }
  return {folder_, tables, step, {}, 0};
}

TablePieces Checkpoints::pieces_in_note(std::string_view note) { return pieces_in(Json::parse(note).at(0)); }

TablePieces Checkpoints::pieces_of(int64_t step) const {
  open(step);  // to refuse a damaged one
  return Reader(folder_, step).pieces();
}

void Checkpoints::remove_unlisted_tables(Range steps) const {
  const std::string tables = data::join_path(folder_, models::kTablesFolder);
  if (!data::exists(tables)) return;
  std::set<std::string, std::less<>> listed;
  for (const int64_t step : steps_in(folder_)) {
    if (!is_finished(step_folder(folder_, step))) continue;
    for (const TablePiece& piece : sound_pieces(folder_, step))
      listed.insert({piece.for_model.name, piece.for_training.name});
  }
  for (const data::FileInfo& file : data::list_folder(tables)) {
    const std::string_view name = data::base_name(file.path);
    if (!models::checksum_in_name(name) || listed.contains(name)) continue;
    int64_t step = 0;
    std::from_chars(name.data(), name.data() + name.size(), step);
    if (step >= steps.begin && step < steps.end) data::remove_tree(file.path);
  }
}

std::string Checkpoints::joined(std::span<const std::string> notes) {
  Json all = Json::array({Json::object(), Json::object()});
  for (const std::string& text : notes) {
    const Json note = Json::parse(text);
    for (const int half : {0, 1}) all[half].update(note.at(half), /*merge_objects=*/true);
  }
  return all.dump();
}

void Checkpoints::commit(int64_t step, std::string_view shards, const Json& state) const {
  const std::string folder = step_folder(folder_, step);
  const Json note = Json::parse(shards);
  Writer writer(folder, note.at(1));
  std::string cbor;
  Json::to_cbor(state, cbor);
  writer.add_texts({{kState, cbor}, {kLayout, note.at(0).dump() + "\n"}});
  writer.finish(step);

  // A later one is being written.
  int kept = 0;
  for (const int64_t other : steps_in(folder_)) {
    const std::string path = step_folder(folder_, other);
    if (other <= step && (!is_finished(path) || ++kept > kKept)) remove_checkpoint(path);
  }
  remove_unlisted_tables({0, step + 1});
}

std::optional<Checkpoint> Checkpoints::latest(const std::function<void(const std::string&)>& warn) const {
  std::vector<std::string> damaged;
  for (const int64_t step : steps_in(folder_)) {
    const std::string folder = step_folder(folder_, step);
    if (!is_finished(folder)) continue;
    try {
      const auto reader = std::make_shared<Reader>(folder_, step);
      reader->verify_shards();
      Checkpoint checkpoint = reader->checkpoint();
      for (const std::string& fault : damaged) warn(fmt::format("{}. Going back to step {}.", fault, step));
      return checkpoint;
    } catch (const Damage& damage) {
      damaged.push_back(fmt::format("{} is damaged: {}", folder, damage.what()));
    } catch (const Json::exception&) {
      damaged.push_back(fmt::format("{} is damaged: {} is unreadable", folder, kManifest));
    }
  }
  if (damaged.empty()) return std::nullopt;
  throw InputError("no checkpoint can be resumed. {}. Restore one, or start anew with --overwrite.",
                   fmt::join(damaged, "; "));
}

Checkpoint Checkpoints::open(int64_t step) const {
  const auto gone = [&] {
    return InputError("the checkpoint of step {} has gone from {}, or is damaged. Run the job again with --resume.",
                      step, folder_);
  };
  if (!is_finished(step_folder(folder_, step))) throw gone();
  try {
    return std::make_shared<Reader>(folder_, step)->checkpoint();
  } catch (const Damage&) {
    throw gone();
  } catch (const Json::exception&) {
    throw gone();
  }
}

void Checkpoints::clear(int64_t step) const {
  for (const int64_t other : steps_in(folder_)) {
    if (other > step) remove_checkpoint(step_folder(folder_, other));
  }
  remove_unlisted_tables({step + 1, INT64_MAX});
}

}  // namespace bivy::train
