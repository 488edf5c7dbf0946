#include "train/kinds/swivel/kind.h"

#include <fmt/format.h>

#include "base/text.h"
#include "models/swivel/export.h"
#include "models/swivel/shards.h"
#include "serve/servable.h"
#include "train/kinds/swivel/count_work.h"
#include "train/kinds/swivel/preparer.h"
#include "train/kinds/swivel/serving.h"

namespace bivy::train {
namespace {

class Swivel final : public ModelKind {
 public:
  std::string_view name() const override { return "swivel"; }

  std::vector<Option> options() const override {
    using enum OptionType;
    return {{"model.dim", Integer, kAuto, "The width of each word's vector.", {.range = {1, 4096}}},
            {"model.input",
             Text,
             kAuto,
             "What the data is: text, a table of row, column and count, or the original's folder.",
             {.choices = "corpus matrix prepared"}},
            {"model.vocab",
             Integer,
             kAuto,
             "The most words to keep. `auto` is 65,536 of a corpus, and all of a matrix.",
             {.range = {1, 1e9}}},
            {"model.min_count",
             Integer,
             kAuto,
             "Leave out words rarer than this. `auto` is 5 in a corpus, and 0 in a matrix.",
             {.range = {0, 1e12}}},
            {"model.window",
             Integer,
             "10",
             "How far apart two words of a line may be, and still be counted as a pair.",
             {.range = {1, 1000}}},
            {"model.shard",
             Integer,
             "1024",
             "The most rows, and columns, in a shard of the matrix. `batch` counts shards.",
             {.range = {1, 8192}}}};
  }

  std::vector<std::pair<std::string_view, std::string_view>> defaults() const override {
    return {{"optimizer.name", "adagrad"}};
  }

  void check(const Job& job) const override {
    if (job.text("cache")) throw InputError("--cache is for tables. Leave it out for Swivel.");
    if (job.streams()) throw InputError("a stream is read once, as it comes. Swivel needs its corpus in files.");
  }

  bool recognises(const models::Model& model) const override { return model.vocabulary.has_value(); }

  std::unique_ptr<Preparer> open(const Preparer::Setting& setting) const override { return swivel_preparer(setting); }

  Work piece_work(const Job& job, const KindTask& task, const data::Table* table,
                  const std::string& cache) const override {
    return count_work(job, task, *table, cache);
  }

  // The cache's rows are the numbers of the matrix's shards.
  MakeInputs inputs_maker(const Job& job, const models::Model& model, const std::string& cache) const override {
    const models::swivel::Grid grid(*model.vocabulary, *job.integer("model.shard"));
    return std::bind_front(&models::swivel::Shards::read, std::make_shared<models::swivel::Shards>(cache, grid));
  }

  void check_predicts_rows(std::string_view path) const override {
    throw InputError("{} holds word vectors. Use `bivy vectors`, or `bivy export --format word2vec`.", path);
  }

  std::unique_ptr<serve::Servable> serve(models::StoredModel /*stored*/, std::string_view path,
                                         const serve::Hardware& hardware) const override {
    hardware.require_cpu("word vectors are served");
    return serve_vectors(path);
  }

  std::vector<std::string> export_formats() const override { return {"word2vec", "word2vec-binary", "swivel"}; }

  std::string export_model(const std::string& path, const std::string& format, const std::string& out) const override {
    const models::swivel::Vectors vectors(path);
    const int64_t changed =
        format == "swivel" ? export_original(vectors, out) : export_word2vec(vectors, out, format == "word2vec-binary");
    return fmt::format("Wrote {} to {}.{}", counted(vectors.of_rows().rows(), "vector"), out,
                       changed > 0 ? fmt::format(" In {}, white space became _.", counted(changed, "name")) : "");
  }
};

}  // namespace

const ModelKind& swivel_kind() {
  static const Swivel kKind;
  return kKind;
}

}  // namespace bivy::train
