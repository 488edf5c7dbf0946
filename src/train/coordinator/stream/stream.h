#pragma once

#include <atomic>
#include <future>

#include "data/storage/scratch_folder.h"
#include "train/coordinator/stream/source.h"
#include "train/coordinator/stream/supply.h"
#include "train/run/run_paths.h"

namespace bivy::train {

/// Data that is trained on once, a stretch at a time. Each stretch is a small table. It ends with a checkpoint and a
/// published model, and a checkpoint within it says how to read it again. The next is encoded here meanwhile.
class Stream final : public Supply {
 public:
  /// Refuses options that need the whole of the data. Then it waits for the first stretch or, with an `earlier` state,
  /// for the one to go on with.
  Stream(const Job& job, RunPaths paths, const Observer& observer, const std::optional<RunState>& earlier);
  ~Stream() override;

  /// Of that stretch.
  const std::string& file() const { return first_.file; }
  int64_t first_step() const { return first_step_; }
  /// The message with places in the stream for those in that file.
  std::string reword(const std::string& message) const;

  /// Call once `order` has that stretch's rows, and the job its defaults.
  void begin(const Job& job, Train& order);
  State advance(Train& order, const Progress& progress) override;
  bool has_length() const override { return false; }

 private:
  struct Encoding {
    std::string span;
    std::vector<data::CacheFile> rows;
    std::vector<std::string> notes;
    std::string model;
  };

  std::optional<Stretch> take(const std::string& begin, const std::string& end, int64_t step,
                              const std::function<bool()>& gives_up);
  void read_ahead(Train& order);
  std::optional<Encoding> encode_next(std::string begin, int64_t step, const std::string& model);

  /// For reading the rows.
  Job job_;
  StreamSettings settings_;
  RunPaths paths_;
  const Observer& observer_;
  data::ScratchFolder spool_;
  std::unique_ptr<Source> source_;
  int64_t taken_ = 0;
  Stretch first_;
  std::string first_span_;
  int64_t first_step_ = 0;
  /// The rows of the stretch before this one, which a slow worker may still be reading.
  std::vector<data::CacheFile> used_;
  std::atomic<bool> closing_ = false;
  std::future<std::optional<Encoding>> next_;
};

}  // namespace bivy::train
