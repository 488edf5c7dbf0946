#pragma once

#include <functional>
#include <map>
#include <memory>

#include "data/table/table_writer.h"
#include "features/mismatch.h"
#include "models/model.h"
#include "serve/exchange.h"

namespace arrow {
class Array;
}

namespace bivy::xla {
class Client;
}

namespace bivy::serve {

/// What a served model computes on.
struct Hardware {
  /// For a model that has no use for a device. `what` names it.
  void require_cpu(std::string_view what) const;

  int threads = 1;
  /// See models::Device.
  std::shared_ptr<const xla::Client> device;
};

/// A column that a model takes or gives.
struct Field {
  std::string name;
  /// Nothing for text.
  std::optional<DType> dtype;
  /// Float32 stands for a double.
  bool is_wide = false;
  /// Of one row.
  Extents shape;
  /// The first of those lengths differs from row to row.
  bool varies = false;

  /// As both protocols show it, with the rows first, and -1 for any length.
  Extents described_shape() const;
};

Field field_of(const data::NewColumn& column);

/// A request's columns, by the names that it used.
using Columns = std::vector<std::pair<std::string, std::shared_ptr<arrow::Array>>>;

/// One version of a model, ready to answer. Safe to use from many threads.
class Servable {
 public:
  Servable() = default;
  virtual ~Servable() = default;
  Servable(const Servable&) = delete;
  Servable& operator=(const Servable&) = delete;

  /// The input that a request means by `name`: one that is spelt so, in any case. Null if there is none.
  const Field* input_named(std::string_view name) const;
  /// Needs a column for each input, all of one length, and ignores any others.
  std::vector<data::NewColumn> answer(const Columns& columns);

  /// How many tokens the model reads of those columns' text.
  int64_t count_tokens(const Columns& columns) const { return tokens_in(chunk_of(columns)); }

  /// What answers the same requests with each column's contribution. If there is none, it throws InputError.
  virtual Servable& explainer();

  /// A user's best items. A model that has none throws InputError.
  virtual Response recommend(const Request& request);

  /// What each column that the model preprocesses has held, in the requests that it has answered.
  virtual std::vector<std::pair<std::string, features::CellCounts>> counts() const { return {}; }

  const std::vector<Field>& inputs() const { return inputs_; }
  const std::vector<Field>& outputs() const { return outputs_; }
  /// Whether it takes the rows of a table, and not tensors.
  bool takes_columns() const { return takes_columns_; }

 protected:
  /// Refuses a request that would take this many numbers for each of too many rows.
  static void check_size(int64_t rows, int64_t width);
  void describe(std::vector<Field> inputs, bool takes_columns);
  /// The chunk has the inputs, in order. Without rows, the result still has its columns.
  virtual std::vector<data::NewColumn> predict(const data::Chunk& chunk) = 0;
  virtual int64_t tokens_in(const data::Chunk& /*chunk*/) const { return 0; }

 private:
  data::Chunk chunk_of(const Columns& columns) const;

  std::vector<Field> inputs_;
  std::vector<Field> outputs_;
  std::map<std::string, size_t, std::less<>> by_name_;
  bool takes_columns_ = false;
};

/// `make_explainer` is called when an explanation is first asked for.
std::unique_ptr<Servable> serve_model(models::TrainedModel trained, const Hardware& hardware,
                                      std::function<models::TrainedModel()> make_explainer = nullptr);

}  // namespace bivy::serve
