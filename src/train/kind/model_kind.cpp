#include "train/kind/model_kind.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "models/score.h"
#include "serve/servable.h"

namespace bivy::train {
namespace {

const ModelKind& kind_named(std::string_view name) {
  const auto found = std::ranges::find(model_kinds(), name, &ModelKind::name);
  if (found == model_kinds().end()) {
    throw InputError("the model is of the kind {}, which this Bivy does not know. Use a newer Bivy.", quote(name));
  }
  return **found;
}

class LabelScorer final : public Scorer {
 public:
  explicit LabelScorer(const models::Model& model) : empty_(model), own_(empty_) {}

  std::vector<Outputs> outputs() const override { return {empty_.outputs()}; }
  void begin(const Compute& /*compute*/) override { own_ = empty_; }
  void add(const TensorMap& rows, const Compute& compute) override { own_.add(compute(0, rows), rows); }
  std::string part() const override { return own_.to_bytes(); }

  models::Metrics metrics(const std::vector<std::string>& parts) const override {
    models::Score all = empty_;
    for (const std::string& part : parts) all.merge(part);
    return all.metrics();
  }

 private:
  models::Score empty_;
  models::Score own_;
};

}  // namespace

Work ModelKind::piece_work(const Job& /*job*/, const KindTask& /*task*/, const data::Table* /*table*/,
                           const std::string& /*cache*/) const {
  throw InternalError("the model kind {} has no work for a piece.", name());
}

ModelKind::MakeInputs ModelKind::inputs_maker(const Job& /*job*/, const models::Model& /*model*/,
                                              const std::string& /*cache*/) const {
  return {};
}

std::unique_ptr<Scorer> ModelKind::scorer(const models::Model& model, const std::string& /*cache*/) const {
  return std::make_unique<LabelScorer>(model);
}

features::FitOptions ModelKind::fit_options(Job& /*job*/, int64_t /*rows*/, int64_t /*columns*/) const { return {}; }

std::unique_ptr<serve::Servable> ModelKind::serve(models::StoredModel stored, std::string_view /*path*/,
                                                  const serve::Hardware& hardware) const {
  TensorMap weights = models::weights_of(stored);
  const models::TrainedModel trained{std::move(stored.model), std::move(weights)};
  if (!can_explain()) return serve::serve_model(trained, hardware);
  return serve::serve_model(trained, hardware, [this, trained] { return explainer(trained, 0); });
}

models::TrainedModel ModelKind::explainer(const models::TrainedModel& /*trained*/, size_t /*label*/) const {
  throw InputError("only the default model can be explained, and this one is {}.", name());
}

std::vector<Value> ModelKind::multiples_of(double base, const std::vector<double>& factors) {
  std::vector<Value> values;
  values.reserve(factors.size());
  for (const double factor : factors) values.emplace_back(*number_in(fmt::format("{:.2g}", base * factor)));
  return values;
}

std::vector<ModelKind::Dimension> ModelKind::search_space(const Job& job, const models::Model& /*model*/) const {
  return {{"lr", multiples_of(*job.number("lr"), {0.03, 0.1, 0.3, 1, 3, 10, 30, 100})},
          {"optimizer.weight_decay", {0.0, 1e-4, 1e-3, 1e-2, 0.1}},
          {"optimizer.momentum", {0.0, 0.8, 0.9, 0.95}},
          {"optimizer.beta2", {0.95, 0.99, 0.999}},
          {"schedule.warmup_steps", {int64_t{0}, int64_t{30}, int64_t{150}}},
          {"model.average", {0.0, 0.98, 0.995}}};
}

std::string ModelKind::export_model(const std::string& /*path*/, const std::string& format,
                                    const std::string& /*out*/) const {
  throw InternalError("the model kind {} cannot write {}.", name(), format);
}

const std::vector<const ModelOptions*>& model_options() {
  static const std::vector<const ModelOptions*> kAll(model_kinds().begin(), model_kinds().end());
  return kAll;
}

const ModelKind& kind_of(const Job& job) { return kind_named(job.model_kind()); }

const ModelKind& kind_of(const models::Model& model) {
  if (!model.kind.empty()) return kind_named(model.kind);
  const auto found =
      std::ranges::find_if(model_kinds(), [&](const ModelKind* kind) { return kind->recognises(model); });
  return found == model_kinds().end() ? kind_named(kOwnModel) : **found;
}

std::vector<std::string> export_formats() {
  std::vector<std::string> formats = {"onnx", "stablehlo"};
  for (const ModelKind* kind : model_kinds()) std::ranges::copy(kind->export_formats(), std::back_inserter(formats));
  return formats;
}

const ModelKind& kind_that_exports(const std::string& format) {
  for (const ModelKind* kind : model_kinds()) {
    if (std::ranges::count(kind->export_formats(), format) > 0) return *kind;
  }
  throw InputError("there is no format {}. The formats are {}.", quote(format), quote_list(export_formats()));
}

}  // namespace bivy::train
