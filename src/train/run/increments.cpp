#include "train/run/increments.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <numeric>
#include <set>

#include "base/limits.h"
#include "data/storage/mapped_file.h"
#include "data/storage/safetensors.h"
#include "data/storage/storage.h"
#include "keyed/tables.h"
#include "models/model_files.h"
#include "models/table_files.h"

namespace bivy::train {
namespace {

constexpr const char* kPiecesKey = "keyed";
/// A piece is held in memory while it is written or read.
constexpr int64_t kPieceBytes = int64_t{32} << 20;
/// A lookup in a saved table may have to search them all.
constexpr size_t kMostIncrements = 64;

using Series = keyed::Tables::Series;

Json file_json(const TablePiece::File& file) {
  Json json = {{"name", file.name}, {"size", file.size}, {"tensors", Json::object()}};
  for (const auto& [name, tensor] : file.tensors) json["tensors"][name] = {name_of(tensor.dtype), tensor.shape};
  return json;
}

TablePiece::File file_from(const Json& json) {
  TablePiece::File file{json.at("name"), json.at("size")};
  for (const auto& [name, type] : json.at("tensors").items()) {
    file.tensors.try_emplace(name, dtype_named(type.at(0).get<std::string>()), type.at(1).get<Extents>(), nullptr);
  }
  return file;
}

/// What a save writes of each bucket, and since when.
struct Changes {
  Changes(const Series& series, Range buckets, std::optional<int64_t> after) : since(after), bytes(buckets.size()) {
    for (const auto& [name, table] : series.tables) {
      is_known = is_known && (!since || table.can_tell_changes(*since));
      for (int64_t i = 0; i < buckets.size() && is_known; ++i) {
        bytes[i] += table.count_changes(buckets.begin + i, since) * table.bytes_of_change();
      }
    }
  }

  int64_t total() const { return std::reduce(bytes.begin(), bytes.end()); }

  std::optional<int64_t> since;
  std::vector<int64_t> bytes;
  bool is_known = true;
};

/// The earlier pieces of these buckets. None if some were another server's too, or are no longer as they were written.
TablePieces pieces_to_follow(const std::string& folder, TablePieces pieces, bool is_best, Range buckets) {
  std::erase_if(pieces, [&](const TablePiece& piece) {
    return piece.is_best != is_best || piece.buckets.end <= buckets.begin || piece.buckets.begin >= buckets.end;
  });
  const auto is_there = [&](const TablePiece::File& file) {
    const data::FileInfo found = data::file_info(models::table_file_in(folder, file.name));
    return found.kind == data::FileKind::File && found.size == file.size;
  };
  const auto serves = [&](const TablePiece& piece) {
    return piece.buckets.begin >= buckets.begin && piece.buckets.end <= buckets.end && is_there(piece.for_model) &&
           is_there(piece.for_training);
  };
  return std::ranges::all_of(pieces, serves) ? pieces : TablePieces();
}

/// Leaves in `kept` the pieces that the changes follow. They are folded when they have grown to twice the tables' size.
Changes choose_changes(const Series& series, Range buckets, TablePieces& kept, int64_t since) {
  std::set<int64_t> increments;
  int64_t oldest = since;
  for (const TablePiece& piece : kept) {
    if (!piece.is_whole) increments.insert(piece.step);
    oldest = std::min(oldest, piece.step);
  }
  if (increments.size() >= kMostIncrements) {
    std::erase_if(kept, [](const TablePiece& piece) { return !piece.is_whole; });
    since = oldest;
  }
  Changes whole(series, buckets, std::nullopt);
  if (kept.empty()) return whole;
  Changes increment(series, buckets, since);
  int64_t on_disk = increment.total();
  for (const TablePiece& piece : kept) on_disk += piece.bytes;
  if (increment.is_known && 2 * increment.total() < whole.total() && on_disk <= 2 * whole.total()) return increment;
  kept.clear();
  return whole;
}

}  // namespace

TablePieces pieces_in(const Json& layout) {
  TablePieces pieces;
  for (const auto& [name, json] : layout.value(kPiecesKey, Json::object_t())) {
    pieces.push_back({.is_best = json.at("best"),
                      .step = json.at("step"),
                      .buckets = {json.at("buckets").at(0), json.at("buckets").at(1)},
                      .is_whole = json.at("whole"),
                      .bytes = json.at("bytes"),
                      .for_model = file_from(json.at("model")),
                      .for_training = file_from(json.at("training"))});
  }
  return pieces;
}

TableDraft::TableDraft(std::string folder, const keyed::Tables& tables, int64_t step, const TablePieces& earlier,
                       int64_t earlier_step)
    : folder_(std::move(folder)), step_(step) {
  const Range buckets = tables.settings().buckets;
  if (tables.empty() || buckets.size() == 0) return;
  for (const Series* series : tables.series()) {
    table_bytes_ += Changes(*series, buckets, std::nullopt).total();
    TablePieces kept = pieces_to_follow(folder_, earlier, series->is_best, buckets);
    const int64_t now = series->is_best ? series->step : step;
    const int64_t since =
        series->is_best && !kept.empty() ? std::ranges::max(kept, {}, &TablePiece::step).step : earlier_step;
    if (kept.empty() || since != now) {
      const Changes changes = choose_changes(*series, buckets, kept, since);
      TablePiece next{series->is_best, now, {buckets.begin, buckets.begin}, !changes.since};
      for (const int64_t bytes : changes.bytes) {
        next.bytes += bytes;
        if (++next.buckets.end < buckets.end && next.bytes < kPieceBytes) continue;
        planned_.push_back({next, std::bind_front(&Series::changes, series, now, next.buckets, changes.since)});
        next.buckets.begin = next.buckets.end;
        next.bytes = 0;
      }
    }
    std::ranges::move(kept, std::back_inserter(kept_));
  }
}

bool TableDraft::detach() {
  int64_t bytes = 0;
  for (const Planned& planned : planned_) bytes += planned.piece.bytes;
  if (bytes > std::max(kPieceBytes, table_bytes_ / 4) || resident_memory() + bytes > usable_memory() / 4 * 3) {
    return planned_.empty();
  }
  for (Planned& planned : planned_) planned.gather = [copy = planned.gather()] { return copy; };
  return true;
}

TablePiece::File TableDraft::write_file(const TensorMap& tensors) const {
  const models::WrittenFile written = models::write_table_file(folder_, step_, tensors);
  TablePiece::File file{written.name, written.size};
  for (const auto& [name, tensor] : tensors) file.tensors.try_emplace(name, tensor.dtype(), tensor.shape(), nullptr);
  return file;
}

std::string TableDraft::write(const std::function<void(const TensorMap&)>& check) {
  for (auto& [piece, gather] : planned_) {
    TensorMap for_model = std::exchange(gather, nullptr)();
    check(for_model);
    TensorMap for_training = for_model;
    const auto is_for_model = [](const auto& tensor) { return keyed::is_for_model(data::base_name(tensor.first)); };
    std::erase_if(for_model, std::not_fn(is_for_model));
    std::erase_if(for_training, is_for_model);
    piece.for_model = write_file(for_model);
    piece.for_training = write_file(for_training);
    kept_.push_back(piece);
  }
  Json layout = Json::object();
  for (const TablePiece& piece : kept_) {
    layout[kPiecesKey][piece.for_model.name] = {{"best", piece.is_best},
                                                {"step", piece.step},
                                                {"buckets", {piece.buckets.begin, piece.buckets.end}},
                                                {"whole", piece.is_whole},
                                                {"bytes", piece.bytes},
                                                {"model", file_json(piece.for_model)},
                                                {"training", file_json(piece.for_training)}};
  }
  return Json::array({layout, Json::object()}).dump();
}

ModelTables::ModelTables(const std::string& folder, const TablePieces& pieces, bool keeps_best) {
  const bool takes_best = keeps_best && std::ranges::any_of(pieces, &TablePiece::is_best);
  for (const TablePiece& piece : pieces) {
    if (piece.is_best != takes_best) continue;
    files.push_back(piece.for_model.name);
    const std::string path = models::table_file_in(folder, piece.for_model.name);
    for (const auto& [name, tensor] : piece.for_model.tensors) {
      const auto read = [path, key = name](Range rows) {
        const TensorMap views = data::view_safetensors(data::MappedFile::of(path, /*copies=*/false), path);
        return views.at(key).slice_rows(rows.begin, rows.size());
      };
      segments.try_emplace(name.substr(takes_best ? keyed::kBestPrefix.size() : 0), tensor.dtype, tensor.shape, read);
    }
  }
}

}  // namespace bivy::train
