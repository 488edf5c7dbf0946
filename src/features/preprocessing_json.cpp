#include <arrow/util/utf8.h>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "features/column_kind.h"
#include "features/saved_form.h"

namespace bivy::features {
namespace {

constexpr int kVersion = 3;
constexpr std::array<std::string_view, 4> kLabelTypeNames = {"text", "integer", "real", "boolean"};
void check(const Label& label) {
  const size_t classes = label.classes.size();
  require(label.task == Task::Regression ? classes == 0
          : label.task == Task::Binary   ? classes == 2
                                         : classes > 2,
          "classes");
  require(label.counts.size() == classes, "counts");
  require(label.scale > 0, "scale");
  const Objective& objective = label.objective;
  require((objective.loss == Loss::Quantile) != objective.quantiles.empty(), "quantiles");
  require(objective.overall_quantiles.size() == objective.quantiles.size(), "overall_quantiles");
  require(objective.class_weights.empty() || objective.class_weights.size() == classes, "class_weights");
  require(objective.usual_exposure > 0 && (objective.exposure.empty() || objective.deviance_power()), "exposure");
  require((objective.loss == Loss::Listwise) != objective.group.empty(), "group");
  require(!label.threshold || classes == 2, "threshold");
}

void check(const Raw& raw) {
  require(element_count(raw.shape) > 0 && raw.mean.size() == raw.deviation.size(), "shape");
  require(raw.dimension.empty() || (!raw.shape.empty() && element_count(raw.shape) <= kMostValues), "dimension");
  if (!raw.is_text) return;
  require(!raw.dimension.empty() && raw.dtype == DType::Int32, "is_text");
  require(raw.shape == (raw.second_column.empty() ? Extents{raw.shape[0]} : Extents{raw.shape[0], 2}), "shape");
}

}  // namespace

// NOLINTBEGIN(misc-use-internal-linkage): argument-dependent lookup must find them
Names names_of(Mismatch) { return kMismatchNames; }
Names names_of(Loss) { return kLossNames; }
Names names_of(Task) { return kTaskNames; }
Names names_of(LabelType) { return kLabelTypeNames; }

void fields(Is<Expectation> auto& x, auto& io) {
  io("is_filled", x.is_filled)("is_closed", x.is_closed)("mismatch", x.mismatch);
  io("lowest", x.lowest)("highest", x.highest)("smallest", x.smallest);
}
void fields(Is<Distribution> auto& x, auto& io) {
  io("rows", x.rows)("missing", x.missing)("zeros", x.zeros)("quantiles", x.quantiles);
  io("shares", x.shares)("unseen", x.unseen);
}
void fields(Is<Objective> auto& x, auto& io) {
  io("loss", x.loss)("delta", x.delta)("tweedie_power", x.tweedie_power);
  io("exposure", x.exposure)("usual_exposure", x.usual_exposure);
  io("quantiles", x.quantiles)("overall_quantiles", x.overall_quantiles)("class_weights", x.class_weights);
  io.since(3, "group", x.group, !x.group.empty());
}
void fields(Is<Label> auto& x, auto& io) {
  io("column", x.column)("task", x.task)("type", x.type)("format", x.format);
  io("classes", x.classes)("counts", x.counts)("mean", x.mean)("scale", x.scale);
  io.since(2, "keeps_zeros", x.keeps_zeros, x.keeps_zeros);
  io.since(2, "objective", x.objective, x.objective != Objective());
  io.since(2, "is_never_negative", x.is_never_negative, x.is_never_negative);
  io.since(2, "threshold", x.threshold, x.threshold.has_value());
}
void fields(Is<Weight> auto& x, auto& io) { io("column", x.column)("format", x.format); }
void fields(Is<Raw> auto& x, auto& io) {
  io("column", x.column)("input", x.input)("dtype", x.dtype)("shape", x.shape);
  io.since(1, "mean", x.mean, !x.mean.empty());
  io.since(1, "deviation", x.deviation, !x.mean.empty());
  io.since(2, "white", x.white, x.white != 1);
  io.since(3, "dimension", x.dimension, !x.dimension.empty());
  io.since(3, "padding", x.padding, !x.dimension.empty());
  io.since(3, "is_text", x.is_text, x.is_text);
  io.since(3, "second_column", x.second_column, !x.second_column.empty());
}
void fields(const Feature& feature, FormWriter& form) {
  feature.how->save(form("kind", std::string(feature.kind()))("column", feature.column));
  form.since(2, "expectation", feature.expectation, feature.expectation.has_value());
  form.since(2, "distribution", feature.distribution, feature.distribution.has_value());
}

void fields(Feature& feature, FormReader& form) {
  std::string name;
  form("kind", name)("column", feature.column);
  const ColumnKind* kind = find_kind(name);
  require(kind != nullptr, "kind");
  feature.how = kind->load(form);
  form.since(2, "expectation", feature.expectation, true);
  form.since(2, "distribution", feature.distribution, true);
}

void fields(Is<Preprocessing> auto& x, auto& io) {
  io("features", x.features)("label", x.label)("weight", x.weight)("raw", x.raw);
  io.since(2, "extra_labels", x.extra_labels, !x.extra_labels.empty());
  io.since(3, "tokenizer", x.tokenizer, !x.tokenizer.empty());
}

// NOLINTEND(misc-use-internal-linkage)

Json Preprocessing::to_json() const {
  arrow::util::InitializeUTF8();
  int version = 1;
  Json json = FormWriter(version).write(*this);
  json["version"] = version;
  return json;
}

Preprocessing Preprocessing::from_json(const Json& json) {
  FormReader reader(json);
  int version = 0;
  reader("version", version);
  if (version > kVersion) {
    throw InputError("The model's preprocessing has format version {}, and this Bivy reads up to {}. Use a newer Bivy.",
                     version, kVersion);
  }
  require(version > 0, "version");
  Preprocessing preprocessing;
  fields(preprocessing, reader);
  int64_t width = 0;
  for (const Feature& feature : preprocessing.features) width += feature.how->width();
  require(preprocessing.features.size() + preprocessing.raw.size() > 0 && width <= kMostValues, "features");
  for (const Raw& raw : preprocessing.raw) check(raw);
  for (const Label* label : preprocessing.labels()) check(*label);
  return preprocessing;
}

}  // namespace bivy::features
