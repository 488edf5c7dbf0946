#pragma once

#include "data/image.h"
#include "data/loader.h"
#include "features/preprocessing.h"
#include "train/job/job.h"

namespace bivy::train {

/// Puts the job's image.mean and image.std in a new model. Refuses any key under `image` if it has no input for one.
void settle_images(const Job& job, features::Preprocessing& preprocessing, bool is_new);

/// Mirrors and shifts the images of a batch. What happens to each follows from the seed and its place in the run.
class Augmenter {
 public:
  Augmenter(const Job& job, const features::Preprocessing& preprocessing);

  /// In place.
  void apply(const data::Batch& batch) const;

 private:
  uint64_t seed_;
  bool flips_;
  int64_t shift_;
  std::map<std::string, data::ImageShape> inputs_;
};

}  // namespace bivy::train
