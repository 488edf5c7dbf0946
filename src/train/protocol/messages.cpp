#include "train/protocol/messages.h"

#include <nlohmann/json.hpp>

#include <utility>

namespace bivy::data {
// NOLINTBEGIN(misc-use-internal-linkage): argument-dependent lookup must find them
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CacheFile, name, rows, form)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Irregularities, blank_rows, repeated_headers, footer_lines, footer, bad_rows)
}  // namespace bivy::data

namespace bivy::features {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CellCounts, rows, missing, unseen, zeros, example)
}  // namespace bivy::features

namespace bivy::train {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MetricsLine, order, text)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Saved, progress, shards, generation)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Pulse, activity)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Pace, seconds, network, input, saving, on_core, without_core, steps, room_to_grow)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Paced, generation, pace)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Probed, share_of_cores)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Setup, job, neighbours, id, probe, sends_log, cache_probe, withheld_permissions,
                                   local_folder)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Listen, generation, size, logged, coordinators_host)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Introduction, cores, coordinators_host, usable_cores, granted_cores, mirror)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LogLine, text)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(UseTable, table, columns_to_profile, known_categories, model, name, split, holdout,
                                   first_rows, finds, sought, counts_cells, folds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KindTask, table, details)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Apply, task, table, keep, out, skips_bad_rows, probe, by)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Survey, addresses, table)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Surveyed, memory, free_disk, run_folder_fault, data_fault, link_fault, transport,
                                   latency_seconds, bytes_per_second)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ReadPieces, first, count)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Train, plan, addresses, rows, valid_rows, resumed_step, first_weights, source,
                                   copies_tensors, share_weights, folds, is_reviewed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Trials::Training, job, fold, name, is_needed, may_be_cut, steps_on_all)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Trials, base, trainings, bar, deadline)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Trained, progress, costs, seconds, was_cut)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PieceResult, rows, irregularities, spills, piece_rows, kept, held_out, folds, counts)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PiecesRead, first, results, fault)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Address, generation, text, position, lines)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Note, text)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProfileTable, text)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Report, phase, progress, epoch, last_step, loss, generation, lines)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Estimate, parameters, batch, workers, state_bytes, step_bytes, sent_bytes,
                                   step_seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Failure, cause, message, generation, unreachable, host_mates)
// NOLINTEND(misc-use-internal-linkage)

namespace {

// CBOR is read a byte at a time, so the pieces' findings stand before it, each after its length.
void put_findings(const PiecesRead& read, std::string& body) {
  const auto put_length = [&](size_t length) { body.append(reinterpret_cast<const char*>(&length), sizeof length); };
  size_t bytes = 0;
  for (const PieceResult& result : read.results) bytes += result.findings.size();
  body.reserve(bytes + (bytes / 8));
  put_length(read.results.size());
  for (const PieceResult& result : read.results) {
    put_length(result.findings.size());
    body += result.findings;
  }
}

PiecesRead with_findings(std::string_view body) {
  const auto take = [&](size_t count) { return std::exchange(body, body.substr(count)).substr(0, count); };
  const auto length = [&] {
    size_t found = 0;
    take(sizeof found).copy(reinterpret_cast<char*>(&found), sizeof found);
    return found;
  };
  std::vector<std::string_view> findings;
  for (size_t left = length(); left > 0; --left) findings.push_back(take(length()));
  PiecesRead read = Json::from_cbor(body);
  for (size_t i = 0; i < findings.size(); ++i) read.results.at(i).findings = findings[i];
  return read;
}

// A message's kind is its place in the variant. CBOR carries any bytes in a string, and numbers exactly.
template <typename Variant>
cluster::Message pack_variant(const Variant& variant) {
  cluster::Message message{.kind = std::to_string(variant.index())};
  std::visit(
      [&]<typename T>(const T& contents) {
        if constexpr (std::is_same_v<T, PiecesRead>) put_findings(contents, message.body);
        if constexpr (!std::is_empty_v<T>) Json::to_cbor(Json(contents), message.body);
      },
      variant);
  return message;
}

template <typename Variant, size_t kIndex = 0>
Variant unpack_variant(const cluster::Message& message) {
  using Contents = std::variant_alternative_t<kIndex, Variant>;
  if constexpr (kIndex + 1 < std::variant_size_v<Variant>) {
    if (message.kind != std::to_string(kIndex)) return unpack_variant<Variant, kIndex + 1>(message);
  }
  BIVY_CHECK(message.kind == std::to_string(kIndex));
  if constexpr (std::is_empty_v<Contents>) {
    return Contents{};
  } else if constexpr (std::is_same_v<Contents, PiecesRead>) {
    return with_findings(message.body);
  } else {
    return Json::from_cbor(message.body).get<Contents>();
  }
}

}  // namespace

std::string to_bytes(const Trained& trained) {
  std::string bytes;
  Json::to_cbor(trained, bytes);
  return bytes;
}
Trained trained_from(std::string_view bytes) { return Json::from_cbor(bytes); }

cluster::Message pack(const Order& order) { return pack_variant(order); }
cluster::Message pack(const Reply& reply) { return pack_variant(reply); }
Order unpack_order(const cluster::Message& message) { return unpack_variant<Order>(message); }
Reply unpack_reply(const cluster::Message& message) { return unpack_variant<Reply>(message); }

}  // namespace bivy::train
