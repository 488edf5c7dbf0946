#include "train/step/keyed_store.h"

#include "data/storage/safetensors.h"
#include "graph/model_names.h"

namespace bivy::train {
namespace {

/// Each message is some buckets of one series, and an empty one ends them.
void send_tables(const keyed::Tables& tables, int64_t step, net::Group& group) {
  constexpr int64_t kBucketsAtOnce = 4;
  for (const keyed::Tables::Series* series : tables.series()) {
    for (int64_t first = 0; first < keyed::kBuckets; first += kBucketsAtOnce) {
      std::string bytes;
      data::emit_safetensors(series->changes(step, {first, first + kBucketsAtOnce}, std::nullopt),
                             [&](std::string_view more) { bytes += more; });
      group.broadcast_text(std::move(bytes), group.rank());
    }
  }
  group.broadcast_text("", group.rank());
}

}  // namespace

KeyedStore::KeyedStore(const Context& context, keyed::Tables::Settings tables, int64_t most_rows)
    : StateStore(context), settings_(std::move(tables)), cut_(params::cut_to_working_rows(context.model, most_rows)) {
  Replica& replica = context.replica;
  if (!replica.keyed_tables) replica.keyed_tables = std::make_shared<keyed::Tables>(settings_);
  // The last group's working rows may have been fewer.
  std::erase_if(replica.variables, [&](const auto& variable) { return replica.keyed_tables->owns(variable.first); });
}

params::WorkingRows* KeyedStore::working_rows() {
  if (!for_training_) for_training_.emplace(cut_, std::vector<std::string>{kLoss}, tables(), context().backend);
  return &*for_training_;
}

void KeyedStore::restore(const Start& start) {
  Start others = start;
  std::erase_if(others.tensors, [this](const auto& tensor) { return tables().owns(tensor.first); });
  StateStore::restore(others);
  context().replica.keyed_tables = std::make_shared<keyed::Tables>(settings_);
  tables().restore(start.tensors, start.progress.step);
  if (!context().keeps_best) tables().forget_best();
}

// The tables are replaced last, so that a failure leaves the replica as it was.
void KeyedStore::catch_up(const Train& order, const TensorMap& state, net::Group& group) {
  std::optional<keyed::Tables> received;
  if (order.source >= 0 && order.copies_tensors) {
    const Replica& replica = context().replica;
    std::array<int64_t, 2> theirs = {replica.position(), step()};
    group.broadcast(std::as_writable_bytes(std::span(theirs)), order.source);
    if (theirs[0] != replica.position()) received.emplace(settings_);
    if (group.rank() == order.source) send_tables(tables(), step(), group);
    while (group.rank() != order.source) {
      const std::string bytes = group.broadcast_text("", order.source);
      if (bytes.empty()) break;
      if (received) received->restore(sources_of(data::parse_safetensors(bytes, "a message")), theirs[1]);
    }
  }
  TensorMap others = state;
  std::erase_if(others, [this](const auto& variable) { return is_scratch(variable.first); });
  StateStore::catch_up(order, others, group);
  if (received) tables() = std::move(*received);
}

void KeyedStore::refresh(TensorMap& weights) {
  for (const std::string& name : keyed::tables_in(context().model)) {
    weights[name] = for_validation_.try_emplace(name, DType::Float32, graph().variables().at(name).shape).first->second;
  }
}

StateStore::MakeFeeds KeyedStore::feeds_for(const std::vector<std::string>& outputs) {
  auto working = std::make_shared<params::WorkingRows>(cut_, outputs, tables(), context().backend);
  return [this, working](const TensorMap& rows) -> const TensorMap& { return working->read(rows, for_validation_); };
}

void KeyedStore::keep_best() {
  tables().keep_best(step());
  StateStore::keep_best();
}

TensorMap KeyedStore::own_tensors() {
  TensorMap tensors = StateStore::own_tensors();
  std::erase_if(tensors, [this](const auto& tensor) { return is_scratch(tensor.first); });
  return tensors;
}

TensorSources KeyedStore::kept_weights() {
  TensorSources all = StateStore::kept_weights();
  for (const std::string& name : keyed::tables_in(context().model)) {
    all.emplace(name, Tensor(DType::Float32, context().model.variables().at(name).shape));
  }
  return all;
}

}  // namespace bivy::train
