#include "train/rows/apply_work.h"

#include <list>
#include <mutex>

#include "models/packed_bytes.h"
#include "net/secret.h"
#include "train/rows/applying.h"

namespace bivy::train {
namespace {

/// Where this process puts parts that are kept.
std::string folder_for_parts(const Apply& order, const std::string& cache) {
  try {
    if (!order.keeps_parts() || data::read_file(parts_probe_in(order.out)) != order.probe) return cache;
    // To know that it may write. Google's storage lets one name be written only once a second.
    const std::string trial = parts_probe_in(order.out) + "-" + net::random_token();
    data::write_file(trial, "");
    data::remove_tree(trial);
    return order.out;
  } catch (const Error&) {
    return cache;
  }
}

/// Each thread takes a piece, and a predictor that no other is using.
class PieceApplier {
 public:
  PieceApplier(Apply order, models::TrainedModel trained, data::Table table, std::string cache, models::Device device)
      : order_(std::move(order)),
        table_(std::move(table)),
        cache_(std::move(cache)),
        parts_(folder_for_parts(order_, cache_)),
        trained_(std::move(trained)),
        device_(std::move(device)) {
    // The threads share the graph, so what scoring adds to it must be there before they start.
    if (order_.task == Apply::Task::Evaluate) const models::Score first(trained_.model);
  }

  PieceResult apply(size_t piece, const std::function<void()>& check_in) {
    check_in();
    std::list<Slot> own;
    if (const std::scoped_lock lock(mutex_); !idle_.empty()) own.splice(own.end(), idle_, idle_.begin());
    if (own.empty()) own.emplace_back(trained_, table_, order_, device_);
    models::Predictor& predictor = own.front().predictor;
    const Range pieces{static_cast<int64_t>(piece), static_cast<int64_t>(piece) + 1};
    PieceResult result;
    if (order_.task == Apply::Task::Evaluate) {
      result.findings = predictor.evaluate(pieces, order_.by).to_bytes();
    } else if (order_.out.empty()) {
      result.rows = predictor.weigh_columns(pieces);
    } else {
      data::TableWriter writer = order_.keeps_parts()
                                     ? data::TableWriter(parquet_part_in(parts_, pieces.begin))
                                     : data::TableWriter(order_.out, part_file_in(cache_, pieces.begin));
      result.rows = write_rows(predictor, order_, pieces, writer);
      if (result.rows > 0) writer.finish();
    }
    if (order_.task == Apply::Task::Explain) models::put_array<double>(result.findings, predictor.take_importance());
    result.irregularities = predictor.take_irregularities();
    result.counts = predictor.take_counts();
    result.irregularities.bad_rows = std::exchange(own.front().bad_rows, {});
    const std::scoped_lock lock(mutex_);
    idle_.splice(idle_.end(), own);
    return result;
  }

 private:
  struct Slot {
    Slot(const models::TrainedModel& trained, const data::Table& table, const Apply& order,
         const models::Device& device)
        : predictor(trained, table, pool,
                    if_wanted(order, [this](const std::string& fault) { bad_rows.push_back(fault); }), device) {}

    std::vector<std::string> bad_rows;
    ThreadPool pool{1};
    models::Predictor predictor;
  };

  Apply order_;
  data::Table table_;
  std::string cache_;
  std::string parts_;
  models::TrainedModel trained_;
  models::Device device_;
  std::mutex mutex_;
  std::list<Slot> idle_;
};

}  // namespace

Work apply_work(const Apply& order, models::TrainedModel trained, data::Table table, const std::string& cache,
                const models::Device& device) {
  return std::bind_front(&PieceApplier::apply,
                         std::make_shared<PieceApplier>(order, std::move(trained), std::move(table), cache, device));
}

}  // namespace bivy::train
