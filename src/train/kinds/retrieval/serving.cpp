#include "train/kinds/retrieval/serving.h"

#include <absl/strings/numbers.h>
#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include "base/text.h"
#include "features/spelling.h"
#include "models/retrieval/recommender.h"
#include "serve/json_values.h"

namespace bivy::train {
namespace {

namespace retrieval = models::retrieval;
using data::JsonNode;

/// Numbers keep their spelling, so that no digit of a long one is lost.
std::string_view id_in(const JsonNode& node, std::string_view key) {
  const std::string_view id = features::trim(node.text);
  if (node.is(JsonNode::Kind::Number) && id.ends_with(".0")) return id.substr(0, id.size() - 2);
  if (!id.empty() && (node.is(JsonNode::Kind::Number) || node.is(JsonNode::Kind::Text))) return id;
  throw InputError("{} holds {}, where an id must be. Give a number, or text.", quote(key),
                   node.is(JsonNode::Kind::Text) ? "empty text" : node.kind_name());
}

int64_t top_in(const JsonNode& node) {
  int64_t top = 0;
  if (!node.is(JsonNode::Kind::Number) || !absl::SimpleAtoi(node.text, &top)) {
    throw InputError(R"("top" must be a whole number from 1 to {}.)", with_commas(retrieval::kMostTop));
  }
  retrieval::check_top(top, R"("top")");
  return top;
}

/// Calls `visit(key, value)` for the keys of an object that are not null. Any but the `known` are refused.
void each_field(const JsonNode& object, std::string_view what, const std::vector<std::string>& known,
                const std::function<void(std::string_view, const JsonNode&)>& visit) {
  if (!object.is(JsonNode::Kind::Object)) throw InputError("{} must be an object, not {}.", what, object.kind_name());
  const std::vector<const JsonNode*> items = object.items();
  for (size_t i = 0; i < items.size(); i += 2) {
    const std::string_view key = items[i]->text;
    if (std::ranges::count(known, key) == 0) {
      throw InputError("{} cannot have {}. It takes {}.", what, quote(key),
                       known.empty() ? "nothing" : quote_list(known));
    }
    if (object.find(key) != items[i + 1]) throw InputError("{} has {} twice.", what, quote(key));
    if (!items[i + 1]->is(JsonNode::Kind::Null)) visit(key, *items[i + 1]);
  }
}

class ServedRecommender final : public serve::Servable {
 public:
  ServedRecommender(const models::StoredModel& stored, std::string_view path)
      : model_(stored, path), design_(model_.design()) {
    for (int64_t shard = 0; shard < design_.shards; ++shard) shards_.push_back(model_.read_shard(shard));
    describe({{design_.user.name}}, /*takes_columns=*/true);
  }

  serve::Response recommend(const serve::Request& request) override {
    const data::JsonTree body = serve::parse_body(request.body);
    std::optional<retrieval::Users::User> known;
    std::vector<int32_t> recent;
    std::optional<Tensor> side;
    int64_t top = 10;
    each_field(body.root(), "the body", {"user", "recent", "columns", "top"},
               [&](std::string_view key, const JsonNode& value) {
                 if (key == "user") known = find(id_in(value, key));
                 if (key == "recent") recent = items_in(value);
                 if (key == "columns") side = side_in(value);
                 if (key == "top") top = top_in(value);
               });
    request.make_room(1, top * kBytesOfItem);

    retrieval::Users::User user = known.value_or(retrieval::Users::User());
    recent.insert(recent.begin(), user.had.begin(), user.had.end());
    recent = retrieval::without_repeats(recent);
    retrieval::Users one(design_);
    one.push_back({"", recent, side ? side->values<float>() : user.side});
    return {.body = answer_with(model_.recommend(one, top)[0], known.has_value()), .rows = 1};
  }

 protected:
  std::vector<data::NewColumn> predict(const data::Chunk& chunk) override {
    check_size(chunk.rows(), design_.dim + design_.history + design_.user_side.width());
    retrieval::Users users(design_);
    retrieval::IdColumn column = design_.user;
    for (const std::string& id : chunk.rows() == 0 ? std::vector<std::string>() : column.read(chunk)) {
      if (id.empty()) throw InputError("{}: the user is missing. Give an id.", chunk.place(users.size()));
      retrieval::Users::User user = find(id).value_or(retrieval::Users::User());
      user.had = user.had.last(std::min<size_t>(user.had.size(), design_.history));
      users.push_back(user);
    }
    return {{"vector", model_.user_vectors(users)}};
  }

 private:
  static constexpr int64_t kBytesOfItem = 128;

  std::optional<retrieval::Users::User> find(std::string_view id) const {
    return shards_[retrieval::shard_of(id, design_.shards)].find(id);
  }

  /// But for those that the model does not know yet.
  std::vector<int32_t> items_in(const JsonNode& list) const {
    if (!list.is(JsonNode::Kind::List))
      throw InputError(R"("recent" must be a list of items, not {}.)", list.kind_name());
    std::vector<int32_t> items;
    for (const JsonNode* node : list.items()) {
      if (const std::optional<int32_t> item = model_.catalogue().find(id_in(*node, "recent"))) items.push_back(*item);
    }
    return items;
  }

  std::optional<Tensor> side_in(const JsonNode& object) const {
    arrow::FieldVector fields;
    arrow::ArrayVector arrays;
    each_field(object, R"("columns")", design_.user_side.names(), [&](std::string_view name, const JsonNode& value) {
      arrays.push_back(serve::read_column(name, std::array{&value}));
      fields.push_back(arrow::field(std::string(name), arrays.back()->type()));
    });
    if (arrays.empty()) return std::nullopt;
    return design_.user_side.encode({.batch = arrow::RecordBatch::Make(arrow::schema(fields), 1, arrays),
                                     .file = "the request",
                                     .has_types = true});
  }

  std::string answer_with(const std::vector<retrieval::Found>& list, bool is_known) const {
    std::string out = R"({"items":[)";
    serve::write_each(std::ssize(list), out, [&](int64_t i) {
      const std::string_view id = model_.catalogue().id(list[i].item);
      out += design_.item.holds_numbers() ? std::string(id) : data::json_string(id);
    });
    out += R"(],"scores":[)";
    serve::write_each(std::ssize(list), out, [&](int64_t i) { out += fmt::to_string(list[i].score); });
    return out + fmt::format("],\"known_user\":{}}}\n", is_known);
  }

  retrieval::Recommender model_;
  const retrieval::Design& design_;
  std::vector<retrieval::Users> shards_;
};

}  // namespace

std::unique_ptr<serve::Servable> serve_recommendations(const models::StoredModel& stored, std::string_view path) {
  return std::make_unique<ServedRecommender>(stored, path);
}

}  // namespace bivy::train
