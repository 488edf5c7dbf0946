#include "train/kinds/retrieval/lists.h"

#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "data/storage/safetensors.h"
#include "models/packed_bytes.h"
#include "train/rows/applying.h"

namespace bivy::train {
namespace {

namespace retrieval = models::retrieval;

/// How many rows are made at a time.
constexpr int64_t kListRows = int64_t{1} << 14;

using Ids = std::vector<std::string_view>;

void write_beside_ids(data::TableWriter& writer,
                      std::initializer_list<std::pair<const retrieval::IdColumn&, const Ids&>> ids,
                      const std::vector<data::NewColumn>& added) {
  arrow::FieldVector fields;
  arrow::ArrayVector arrays;
  std::vector<std::string> names;
  for (const auto& [column, values] : ids) {
    arrays.push_back(column.array_of(values));
    fields.push_back(arrow::field(names.emplace_back(column.name), arrays.back()->type()));
  }
  const auto batch = arrow::RecordBatch::Make(arrow::schema(fields), arrays[0]->length(), arrays);
  writer.write({.batch = batch, .has_types = true}, names, added);
}

struct ListRows {
  void write(const retrieval::Design& design, data::TableWriter& writer) const {
    write_beside_ids(writer, {{design.user, users}, {design.item, items}}, {{"rank", ranks}, {"score", scores}});
  }

  Ids users;
  Ids items;
  std::vector<int64_t> ranks;
  std::vector<float> scores;
};

class ListWriter {
 public:
  ListWriter(ListOrder order, const models::StoredModel& stored, std::string cache)
      : order_(std::move(order)),
        cache_(std::move(cache)),
        model_(stored, "the job", order_.is_exact),
        design_(model_.design()) {
    design_.user.type = order_.user_type;
  }

  PieceResult write(size_t number, const std::function<void()>& check_in) const {
    const auto piece = static_cast<int64_t>(number);
    int64_t unknown = 0;
    int64_t short_lists = 0;
    const retrieval::Users users = order_.pieces_of_shard > 0 ? known_users(piece) : requested_users(piece, unknown);
    data::TableWriter writer = order_.out.ends_with('/') ? data::TableWriter(parquet_part_in(cache_, piece))
                                                         : data::TableWriter(order_.out, part_file_in(cache_, piece));
    PieceResult result;
    const int64_t at_once = std::max<int64_t>(kListRows / order_.top, 16);
    for (int64_t first = 0; first < users.size(); first += at_once) {
      check_in();
      const retrieval::Users some = users.slice({first, std::min(first + at_once, users.size())});
      ListRows rows;
      for (int64_t user = 0; const std::vector<retrieval::Found>& list : model_.recommend(some, order_.top)) {
        for (int64_t rank = 0; const auto& [item, score] : list) {
          rows.users.push_back(some[user].id);
          rows.items.push_back(model_.catalogue().id(item));
          rows.ranks.push_back(++rank);
          rows.scores.push_back(score);
        }
        if (std::ssize(list) < order_.top) ++short_lists;
        ++user;
      }
      if (!rows.ranks.empty()) rows.write(design_, writer);
      result.rows += std::ssize(rows.ranks);
    }
    if (result.rows > 0) writer.finish();
    models::put_array<int64_t>(result.findings, std::array{users.size(), unknown, short_lists});
    return result;
  }

 private:
  retrieval::Users known_users(int64_t piece) const {
    const retrieval::Users shard = model_.read_shard(piece / order_.pieces_of_shard);
    return shard.slice(share_of(shard.size(), piece % order_.pieces_of_shard, order_.pieces_of_shard));
  }

  retrieval::Users requested_users(int64_t piece, int64_t& unknown) const {
    const retrieval::Users asked(data::open_safetensors(requests_in(cache_, piece), /*verify=*/true), design_);
    const retrieval::Users shard = model_.read_shard(retrieval::shard_of(asked[0].id, design_.shards));
    retrieval::Users users(design_);
    for (int64_t i = 0; i < asked.size(); ++i) {
      retrieval::Users::User user = asked[i];
      if (const std::optional<retrieval::Users::User> known = shard.find(user.id)) {
        user.had = known->had;
        if (user.side.empty() || user.side[0] == 0) user.side = known->side;
      } else {
        ++unknown;
      }
      users.push_back(user);
    }
    return users;
  }

  ListOrder order_;
  std::string cache_;
  retrieval::Recommender model_;
  retrieval::Design design_;
};

}  // namespace

std::optional<ListOrder> ListOrder::in(const KindTask& task) {
  const Json details = Json::from_cbor(task.details);
  if (!details.contains("top")) return std::nullopt;
  return ListOrder{details.at("top"), details.at("is_exact"), details.at("out"), details.at("user_type"),
                   details.at("pieces_of_shard")};
}

KindTask ListOrder::to_task() const {
  KindTask task;
  Json::to_cbor({{"top", top},
                 {"is_exact", is_exact},
                 {"out", out},
                 {"user_type", user_type},
                 {"pieces_of_shard", pieces_of_shard}},
                task.details);
  return task;
}

std::string model_for_lists_in(const std::string& cache) { return data::join_path(cache, "recommender"); }

std::string requests_in(const std::string& cache, int64_t piece) {
  return data::join_path(cache, fmt::format("requests-{}", piece));
}

Work list_work(const ListOrder& order, const models::StoredModel& stored, const std::string& cache) {
  return std::bind_front(&ListWriter::write, std::make_shared<const ListWriter>(order, stored, cache));
}

void write_no_lists(const retrieval::Design& design, data::TableWriter& writer) { ListRows().write(design, writer); }

int64_t export_vectors(const std::string& path, bool of_users, const std::string& out) {
  const retrieval::Recommender model(models::open_model(path), path, /*is_exact=*/true);
  const retrieval::Design& design = model.design();
  data::TableWriter writer(out);
  const auto write = [&](const Tensor& vectors, const std::function<std::string_view(int64_t)>& id_of) {
    for (int64_t first = 0; first < vectors.rows(); first += kListRows) {
      Ids ids(std::min(kListRows, vectors.rows() - first));
      for (int64_t i = 0; i < std::ssize(ids); ++i) ids[i] = id_of(first + i);
      write_beside_ids(writer, {{of_users ? design.user : design.item, ids}},
                       {{"vector", vectors.slice_rows(first, std::ssize(ids))}});
    }
  };
  for (int64_t shard = 0; of_users && shard < design.shards; ++shard) {
    const retrieval::Users users = model.read_shard(shard);
    write(model.user_vectors(users), [&](int64_t user) { return users[user].id; });
  }
  if (!of_users) write(model.item_vectors(), [&](int64_t item) { return model.catalogue().id(item); });
  writer.finish();
  return of_users ? design.users : design.items;
}

}  // namespace bivy::train
