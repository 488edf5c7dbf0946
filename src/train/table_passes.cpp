#include "train/table_passes.h"

#include <algorithm>
#include <map>

namespace bivy::train {
namespace {

// A worker's threads share one order's pieces.
constexpr int64_t kMostPiecesInOrder = 16;

void read_pieces(Crew& crew, const data::Table& table, const UseTable& use, int64_t count, Status status,
                 const Observer& observer, const std::function<void(const PieceResult&)>& take) {
  const std::span<const data::Piece> pieces = std::span(table.pieces()).first(count);
  const int64_t per_order = std::clamp<int64_t>((count + crew.size() - 1) / crew.size(), 1, kMostPiecesInOrder);
  // Bounds the results that wait for an earlier, slower piece.
  const int64_t lead = 2 * per_order * crew.size();
  status.total = 0;
  for (const data::Piece& piece : pieces) *status.total += piece.bytes;

  crew.send_to_all(use);
  std::vector<int> idle;
  for (int rank = crew.size(); rank-- > 0;) idle.push_back(rank);
  std::map<int64_t, PiecesRead> waiting;
  for (int64_t dealt = 0, taken = 0; taken < count;) {
    observer.progress(status);
    for (; !idle.empty() && dealt < std::min(count, taken + lead); dealt += per_order) {
      crew.send(idle.back(), ReadPieces{dealt, std::min(per_order, count - dealt)});
      idle.pop_back();
    }
    Crew::Heard heard = crew.receive();
    idle.push_back(heard.rank);
    auto& read = std::get<PiecesRead>(heard.reply);
    waiting.emplace(read.first, std::move(read));
    while (const auto next = waiting.extract(taken)) {
      if (!next.mapped().fault.empty()) throw InputError("{}", next.mapped().fault);
      for (const PieceResult& result : next.mapped().results) {
        take(result);
        status.done += pieces[taken++].bytes;
      }
    }
  }
}

}  // namespace

Scanned scan_table(Crew& crew, const data::Table& table, const std::vector<std::string>& columns,
                   const features::Settings& settings, const Observer& observer) {
  Scanned scanned{features::Profile(columns, settings), {0}};
  read_pieces(crew, table, {.table = table.serialize(), .columns_to_profile = columns}, std::ssize(table.pieces()),
              {.phase = "scanning"}, observer, [&](const PieceResult& result) {
                scanned.profile.merge(features::Profile::from_bytes(result.profile));
                scanned.first_rows.push_back(scanned.profile.rows());
              });
  return scanned;
}

Encoded encode_table(Crew& crew, const data::Table& table, UseTable use, int64_t pieces, const Observer& observer) {
  use.table = table.serialize();
  Encoded encoded;
  data::Irregularities seen;
  read_pieces(crew, table, use, pieces, {.phase = "encoding " + use.name}, observer, [&](const PieceResult& result) {
    if (result.kept.rows > 0) encoded.kept.push_back(result.kept);
    if (result.held_out.rows > 0) encoded.held_out.push_back(result.held_out);
    seen += result.irregularities;
  });
  for (const std::string& note : seen.notes()) observer.note(note);
  return encoded;
}

}  // namespace bivy::train
