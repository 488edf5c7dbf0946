#include <fmt/ranges.h>

#include <bit>
#include <tuple>

#include "xla/lowering.h"

namespace bivy::xla {
namespace {

/// Takes and scatters, with a table seen as [batch, outer, rows, inner] and i64 ids as [batch, picks].
class Indexer {
 public:
  Indexer(Writer& w, const Extents& table, int64_t picks) : w_(w), picks_(picks) {
    // XLA works in place more readily without the first two, where they have length 1.
    for (const int axis : {0, 1}) {
      if (table[axis] == 1) continue;
      (axis == 0 ? indexed_ : window_).push_back(std::ssize(table_));
      table_.push_back(table[axis]);
      slice_.push_back(axis == 0 ? 1 : table[axis]);
    }
    picked_ = table_;
    picked_.insert(picked_.end(), {picks, table[3]});
    indexed_.push_back(std::ssize(table_));
    window_.push_back(std::ssize(table_) + 1);
    table_.insert(table_.end(), {table[2], table[3]});
    slice_.insert(slice_.end(), {1, table[3]});
  }

  Ssa take(const Ssa& table, const Ssa& ids) const {
    const Ssa places = places_of(ids);
    return w_.one("gather", {w_.reshape(table, table_), places}, {table.element, picked_},
                  fmt::format("dimension_numbers = #stablehlo.gather<offset_dims = {0}, collapsed_slice_dims = {1}, "
                              "start_index_map = {1}, index_vector_dim = {2}>, {3}",
                              window_, indexed_, indexed_.size(), array_attribute("slice_sizes", slice_)));
  }

  /// An id out of range changes nothing. Without an `op`, an update replaces what was there.
  /// XLA makes updates in any order. So no id in range may come twice, unless `op` is "maximum" or the table has
  /// integers.
  Ssa scatter(std::string_view op, const Ssa& table, const Ssa& ids, const Ssa& updates) const {
    const bool are_distinct = op.empty() || (op == "add" && table.element == "f32");
    const Ssas in = {w_.reshape(table, table_), places_of(are_distinct ? apart_out_of_range(ids) : ids),
                     w_.reshape(updates, picked_)};
    const std::string attributes = fmt::format(
        "scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = {0}, inserted_window_dims = {1}, "
        "scatter_dims_to_operand_dims = {1}, index_vector_dim = {2}>, unique_indices = {3}",
        window_, indexed_, indexed_.size(), are_distinct);
    return w_.reshape(w_.one("scatter", in, in[0], attributes, w_.combiner(op, table.element)), table.shape);
  }

 private:
  Ssa apart_out_of_range(const Ssa& ids) const {
    const Ssa rows = w_.filled(ids, table_[indexed_.back()]);
    const Ssa beyond = w_.map("add", {rows, w_.reshape(w_.iota({"i64", {ids.size()}}, 0), ids.shape)});
    return w_.select(w_.map("or", {w_.compare(ids, "LT", w_.filled(ids, 0)), w_.compare(ids, "GE", rows)}), beyond,
                     ids);
  }

  Ssa places_of(const Ssa& ids) const {
    if (indexed_.size() == 1) return w_.reshape(ids, {picks_, 1});
    const Ssa column = w_.reshape(ids, {table_[0], picks_, 1});
    return w_.one("concatenate", {w_.iota(column, 0), column}, {"i64", {table_[0], picks_, 2}}, "dimension = 2 : i64");
  }

  Writer& w_;
  int64_t picks_;
  Extents table_;
  Extents picked_;
  Extents slice_;
  Extents indexed_;
  Extents window_;
};

void check_ids(Lowering& lowering, const Use& use, const Ssa& ids, const std::optional<Ssa>& present, const Dim& rows) {
  Writer& w = lowering.w;
  Ssa wrong = w.map("or", {w.compare(ids, "LT", w.filled(ids, 0)), w.compare(ids, "GE", lowering.length(rows))});
  if (present) wrong = w.map("and", {wrong, *present});
  const Extents all = axes_from(0, std::ssize(ids.shape));
  lowering.lookups.push_back({use.node.scope, lowering.extents({rows})[0]});
  const Ssa id = w.reshape(w.reduce("maximum", w.select(wrong, ids, w.lowest(ids)), all), {1});
  const Ssa found =
      w.one("concatenate", {w.filled(id, std::ssize(lowering.lookups)), id}, lowering.fault, "dimension = 0 : i64");
  lowering.fault = w.select(w.reduce("maximum", wrong, all), found, lowering.fault);
}

/// All but the last of each row's are sent out of range.
Ssa last_of_each(Writer& w, const Ssa& ids, int64_t batch, int64_t rows) {
  const Indexer indexer(w, {batch, 1, rows, 1}, ids.size() / batch);
  const Ssa numbers = w.reshape(w.iota({"i64", {ids.size()}}, 0), ids.shape);
  const Ssa lasts = indexer.scatter("maximum", w.filled({"i64", {batch * rows}}, -1), ids, numbers);
  return w.select(w.compare(w.reshape(indexer.take(lasts, ids), ids.shape), "EQ", numbers), ids, w.filled(ids, -1));
}

Ssas sorted_with_positions(Writer& w, const Ssa& x) {
  const int64_t axis = std::ssize(x.shape) - 1;
  const Ssa positions = w.iota(x.of("i64"), axis);
  const Ssa key{x.element, {}};
  const std::string comparison = w.region({key, key, {"i64", {}}, {"i64", {}}}, [&](const Ssas& pair) {
    const Ssa less = w.compare(pair[0], "LT", pair[1]);
    if (x.element != "f32") return Ssas{less};
    const Ssa before_nan = w.map("and", {w.compare(pair[0], "EQ", pair[0]), w.compare(pair[1], "NE", pair[1])});
    return Ssas{w.map("or", {less, before_nan})};
  });
  return w.several("sort", {x, positions}, {x, positions}, fmt::format("dimension = {} : i64, is_stable = true", axis),
                   comparison);
}

/// The same scatter-add, with each row's updates summed into one and the rest sent out of range. A GPU would add them
/// in any order, and workers' copies of a table would then drift apart. `table` is as an Indexer sees it.
std::pair<Ssa, Ssa> summed_in_order(Writer& w, const Extents& table, const Ssa& ids, const Ssa& updates) {
  const int64_t picks = ids.size() / table[0];
  const Ssas sorted = sorted_with_positions(w, w.reshape(ids, {table[0], picks}));
  const Ssa& keys = sorted[0];
  const Ssa places = w.iota(keys, 1);
  const Extents all = {table[0], table[1], picks, table[3]};
  const auto updates_at = [&](const Ssa& x, const Ssa& at) {
    return w.reshape(Indexer(w, all, picks).take(x, at), all);
  };
  const auto has_same_key = [&](const Ssa& at) {
    const Ssa theirs = w.reshape(Indexer(w, {table[0], 1, picks, 1}, picks).take(keys, at), keys.shape);
    const Ssa is_there = w.map("and", {w.compare(at, "GE", w.filled(at, 0)), w.compare(at, "LT", w.filled(at, picks))});
    return w.map("and", {is_there, w.compare(theirs, "EQ", keys)});
  };

  // After turn t, each update is the sum of up to 2^t of its row's, which end with its own.
  const Ssas carried = {updates_at(updates, sorted[1]), w.filled({"i64", {}}, 0)};
  const int64_t turns = std::bit_width(static_cast<uint64_t>(picks - 1));
  const std::string goes_on =
      w.region(carried, [&](const Ssas& now) { return Ssas{w.compare(now[1], "LT", w.filled(now[1], turns))}; });
  const std::string body = w.region(carried, [&](const Ssas& now) {
    const Ssa one = w.filled(now[1], 1);
    const Ssa earlier = w.map("subtract", {places, w.broadcast(w.map("shift_left", {one, now[1]}), places.shape)});
    const Ssa adds = w.reshape(has_same_key(earlier), {table[0], 1, picks, 1});
    return Ssas{w.select(adds, w.map("add", {updates_at(now[0], earlier), now[0]}), now[0]),
                w.map("add", {now[1], one})};
  });
  const Ssa sums = w.several("while", carried, carried, "", goes_on + ", " + body)[0];
  return {w.select(has_same_key(w.map("add", {places, w.filled(places, 1)})), w.filled(keys, -1), keys), sums};
}

/// For each element of a vector that has no negative ones, `op` of it and all those before it.
Ssa running(Writer& w, std::string_view op, const Ssa& x) {
  const Ssa neutral = op == "add" ? w.filled({x.element, {}}, 0) : w.lowest({x.element, {}});
  return w.one("reduce_window", {x, neutral}, x,
               fmt::format("{}, padding = dense<[[{}, 0]]> : tensor<1x2xi64>",
                           array_attribute("window_dimensions", x.shape), x.size() - 1),
               w.combiner(op, x.element));
}

}  // namespace

Ssa lower_lookup(Lowering& lowering, const Use& use, const std::optional<Ssa>& cancelled) {
  Writer& w = lowering.w;
  const Node& node = use.node;
  const Ssa& table = use.in[0];
  const Ssa result = lowering.type_of(node.types[0]);
  const int64_t axis = node.get<int64_t>("axis");
  const int64_t batch_axes = node.get<int64_t>("batch_axes");
  Ssa ids = w.convert(use.in[1], "i64");
  const std::optional<Ssa> present = lowering.present(use.shape_in(1));
  if (lowering.options.checks_ids && !cancelled) check_ids(lowering, use, ids, present, use.shape_in(0)[axis]);
  if (table.size() == 0 || ids.size() == 0) return node.op == Op::Take ? w.filled(result, 0) : table;

  const auto count = [&](int64_t first, int64_t last) {
    return element_count(std::span(table.shape).subspan(first, last - first));
  };
  const Extents seen = {count(0, batch_axes), count(batch_axes, axis), table.shape[axis],
                        count(axis + 1, std::ssize(table.shape))};
  const Indexer indexer(w, seen, ids.size() / seen[0]);
  if (node.op == Op::Take) return w.reshape(indexer.take(table, ids), result.shape);

  if (present) ids = w.select(*present, ids, w.filled(ids, -1));
  if (cancelled) ids = w.select(*cancelled, w.filled(ids, -1), ids);
  const bool distinct = use.graph.node(node.inputs[1].node).op == Op::Unique && node.inputs[1].output == 0;
  if (node.op == Op::ScatterSet && !distinct) ids = last_of_each(w, ids, seen[0], seen[2]);
  Ssa updates = use.in[2];
  if (node.op == Op::ScatterAdd && !distinct && table.element == "f32") {
    std::tie(ids, updates) = summed_in_order(w, seen, ids, updates);
  }
  return indexer.scatter(node.op == Op::ScatterAdd ? "add" : "", table, ids, updates);
}

// Sorting brings equal ids together, with the first to appear at their head.
Ssas lower_unique(Lowering& lowering, const Use& use) {
  Writer& w = lowering.w;
  Ssa ids = use.in[0];
  const int64_t size = ids.size();
  const Ssa given = lowering.length(use.shape_in(0)[0]);
  Lowering::RunTimeLength& found = lowering.lengths[use.node.get<std::string>("length")] = {given, size};
  if (size == 0) return {ids, ids};

  const Indexer vector(w, {1, 1, size, 1}, size);
  const auto at = [&](const Ssa& x, const Ssa& places) { return w.reshape(vector.take(x, places), {size}); };
  const Ssa zeros = w.filled(ids.of("i64"), 0);
  const Ssa places = w.iota(zeros, 0);
  if (const std::optional<Ssa> present = lowering.present(use.shape_in(0)))
    ids = w.select(*present, ids, at(ids, zeros));
  const Ssas sorted = sorted_with_positions(w, ids);
  const Ssa differs = w.compare(sorted[0], "NE", at(sorted[0], w.map("subtract", {places, w.filled(zeros, 1)})));
  const Ssa heads = running(w, "maximum", w.select(differs, places, zeros));
  const Ssa first_places = vector.scatter("", zeros, sorted[1], at(sorted[1], heads));
  const Ssa is_first = w.compare(first_places, "EQ", places);
  const Ssa firsts = w.convert(is_first, "i64");
  const Ssa firsts_before = w.map("subtract", {running(w, "add", firsts), firsts});
  found.length = w.map("minimum", {w.reduce("add", firsts, {0}), given});
  return {vector.scatter("", w.filled(ids, 0), w.select(is_first, firsts_before, w.filled(zeros, -1)), ids),
          w.convert(at(firsts_before, first_places), ids.element)};
}

Ssa lower_argsort(Lowering& lowering, const Use& use) {
  Writer& w = lowering.w;
  Ssa order = sorted_with_positions(w, use.in[0])[1];
  const Dim& length = use.shape_in(0).back();
  if (length.fixed() || order.size() == 0) return order;
  const Ssa absent_last = sorted_with_positions(w, w.compare(order, "GE", lowering.length(length)))[1];
  return w.reshape(Indexer(w, {1, 1, order.size(), 1}, order.size()).take(order, absent_last), order.shape);
}

}  // namespace bivy::xla
