#include "serve/servable.h"

#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include <mutex>
#include <numeric>
#include <utility>

#include "base/text.h"
#include "base/thread_pool.h"
#include "data/table/table_file.h"
#include "features/column_kind.h"
#include "features/encoder.h"
#include "features/read_cell.h"
#include "models/device.h"
#include "models/results.h"
#include "serve/batcher.h"

namespace bivy::serve {
namespace {

/// Of a request's rows once they are encoded, and of its results. Short text can stand for a wide row.
constexpr int64_t kMostElements = int64_t{1} << 26;

std::vector<Field> inputs_of(const features::Preprocessing& preprocessing) {
  std::vector<Field> inputs;
  const auto add = [&](Field field) {
    if (std::ranges::count(inputs, field.name, &Field::name) == 0) inputs.push_back(std::move(field));
  };
  for (const auto& [column, how, expectation, distribution] : preprocessing.features) {
    const std::optional<Extents> shape = how->cell_shape();
    add(shape ? Field{column, DType::Float32, /*is_wide=*/shape->empty(), *shape} : Field{column});
  }
  for (const features::Raw& raw : preprocessing.raw) {
    if (raw.is_label()) continue;
    add(raw.is_text ? Field{raw.column} : Field{raw.column, raw.dtype, false, raw.shape, !raw.dimension.empty()});
    if (!raw.second_column.empty()) add({raw.second_column});
  }
  return inputs;
}

class ServedModel final : public Servable {
 public:
  ServedModel(models::TrainedModel trained, const Hardware& hardware,
              std::function<models::TrainedModel()> make_explainer)
      : make_explainer_(std::move(make_explainer)),
        hardware_(hardware),
        pool_(hardware.threads),
        backend_(models::backend_on(hardware.device, pool_)),
        encoder_(trained.model.preprocessing),
        inference_(trained.model.graph, std::move(trained.weights), *backend_),
        batcher_(inference_),
        no_results_(inference_.forward().run_all({}, 0)),
        width_(encoder_.width()) {
    describe(inputs_of(encoder_.preprocessing()), !encoder_.preprocessing().features.empty());
    for (const Field& output : outputs()) width_ += element_count(output.shape);
  }

  std::vector<std::pair<std::string, features::CellCounts>> counts() const override {
    const std::vector<features::Feature>& features = encoder_.preprocessing().features;
    std::vector<std::pair<std::string, features::CellCounts>> named;
    named.reserve(features.size());
    const std::scoped_lock lock(counts_mutex_);
    for (size_t i = 0; i < features.size(); ++i) {
      named.emplace_back(features[i].column, counts_.empty() ? features::CellCounts() : counts_[i]);
    }
    return named;
  }

  Servable& explainer() override {
    if (!make_explainer_) return Servable::explainer();
    const std::scoped_lock lock(explainer_mutex_);
    if (!explainer_) explainer_ = serve_model(make_explainer_(), hardware_);
    return *explainer_;
  }

 protected:
  std::vector<data::NewColumn> predict(const data::Chunk& chunk) override {
    check_size(chunk.rows(), width_);
    if (chunk.rows() == 0) return models::columns_of(no_results_, encoder_.preprocessing());
    features::ColumnCounts met;
    const TensorMap results = batcher_.run(encoder_.encode(chunk, false, &met), chunk.rows());
    {
      const std::scoped_lock lock(counts_mutex_);
      features::add_counts(counts_, met);
    }
    return models::columns_of(results, encoder_.preprocessing());
  }

  int64_t tokens_in(const data::Chunk& chunk) const override {
    const std::string lengths = features::lengths_tensor(encoder_.preprocessing().raw.at(0).dimension);
    const Tensor each = encoder_.encode(chunk, /*with_label=*/false).at(lengths);
    return std::reduce(each.values<int32_t>().begin(), each.values<int32_t>().end(), int64_t{0});
  }

 private:
  std::function<models::TrainedModel()> make_explainer_;
  std::mutex explainer_mutex_;
  std::unique_ptr<Servable> explainer_;
  Hardware hardware_;
  ThreadPool pool_;
  std::unique_ptr<Backend> backend_;
  features::Encoder encoder_;
  models::Inference inference_;
  Batcher batcher_;
  TensorMap no_results_;
  int64_t width_;
  mutable std::mutex counts_mutex_;
  features::ColumnCounts counts_;
};

}  // namespace

void Hardware::require_cpu(std::string_view what) const {
  if (device) throw InputError("{} on the CPU alone. Leave out --device.", what);
}

Extents Field::described_shape() const {
  Extents described = shape;
  if (varies) described[0] = -1;
  described.insert(described.begin(), -1);
  return described;
}

Field field_of(const data::NewColumn& column) {
  const auto describe = [&]<typename Values>(const Values& values) -> Field {
    if constexpr (std::is_same_v<Values, Tensor>) {
      return {column.name,
              values.dtype(),
              false,
              {values.shape().begin() + 1, values.shape().end()},
              column.lengths.has_value()};
    } else if constexpr (std::is_same_v<typename Values::value_type, std::string>) {
      return {column.name};
    } else if constexpr (std::is_same_v<typename Values::value_type, double>) {
      return {column.name, DType::Float32, /*is_wide=*/true};
    } else {
      return {column.name, dtype_of<typename Values::value_type>()};
    }
  };
  return std::visit(describe, column.values);
}

Servable& Servable::explainer() {
  throw InputError("this model cannot explain its answers. Only the default model for tables can.");
}

Response Servable::recommend(const Request& /*request*/) {
  throw InputError("this model has no items to recommend. Train one with --model retrieval.");
}

void Servable::check_size(int64_t rows, int64_t width) {
  const int64_t most = std::max<int64_t>(kMostElements / std::max<int64_t>(width, 1), 1);
  if (rows > most) throw InputError("the request has too many rows. Send at most {}.", with_commas(most));
}

void Servable::describe(std::vector<Field> inputs, bool takes_columns) {
  inputs_ = std::move(inputs);
  takes_columns_ = takes_columns;
  for (size_t i = 0; i < inputs_.size(); ++i) by_name_.emplace(inputs_[i].name, i);
  for (size_t i = 0; i < inputs_.size(); ++i) by_name_.emplace(data::folded(inputs_[i].name), i);
  for (const data::NewColumn& column : predict({})) outputs_.push_back(field_of(column));
}

const Field* Servable::input_named(std::string_view name) const {
  auto found = by_name_.find(name);
  if (found == by_name_.end()) found = by_name_.find(data::folded(name));
  return found == by_name_.end() ? nullptr : &inputs_[found->second];
}

std::vector<data::NewColumn> Servable::answer(const Columns& columns) { return predict(chunk_of(columns)); }

data::Chunk Servable::chunk_of(const Columns& columns) const {
  arrow::ArrayVector arrays(inputs_.size());
  for (const auto& [name, array] : columns) {
    const Field* input = input_named(name);
    if (input == nullptr ||
        (input->name != name && std::ranges::count(columns, input->name, &Columns::value_type::first) > 0))
      continue;
    if (std::exchange(arrays[input - inputs_.data()], array))
      throw InputError("the request has the input {} twice.", quote(input->name));
  }
  arrow::FieldVector fields;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (!arrays[i])
      throw InputError("the request lacks the input {}. The model's metadata lists them all.", quote(inputs_[i].name));
    if (arrays[i]->length() != arrays[0]->length()) {
      throw InputError("the input {} has {}, and {} has {}. Give each as many.", quote(inputs_[0].name),
                       counted(arrays[0]->length(), "row"), quote(inputs_[i].name), arrays[i]->length());
    }
    fields.push_back(arrow::field(inputs_[i].name, arrays[i]->type()));
  }
  return {.batch = arrow::RecordBatch::Make(arrow::schema(std::move(fields)), arrays[0]->length(), arrays),
          .file = "the request",
          .has_types = true};
}

std::unique_ptr<Servable> serve_model(models::TrainedModel trained, const Hardware& hardware,
                                      std::function<models::TrainedModel()> make_explainer) {
  return std::make_unique<ServedModel>(std::move(trained), hardware, std::move(make_explainer));
}

}  // namespace bivy::serve
