#include "train/coordinator/stream/settings.h"

#include "base/error.h"
#include "train/coordinator/stream/supply.h"
#include "train/options/defaults.h"

namespace bivy::train {

StreamSettings stream_settings(const Job& job) {
  return {.url = job.texts("data").at(0),
          .rows = *job.integer("stream.rows"),
          .steps = job.integer("steps"),
          .batch = job.integer("batch"),
          .is_dry_run = job.flag("dry_run"),
          .config = job.text("stream.config").value_or(""),
          .follows = job.flag("stream.follow"),
          .period = *job.duration("stream.every"),
          .since = job.duration("stream.since")};
}

void check_for_stream(const Job& job) {
  const auto refuse_if = [](bool is_wrong, std::string_view remedy) {
    if (is_wrong) throw InputError("a stream is read once, as it comes. {}", remedy);
  };
  refuse_if(job.texts("data").size() > 1, "Give it alone, with no other data.");
  refuse_if(job.integer("epochs") > 1, "Leave out --epochs, or write its rows to files.");
  refuse_if(job.number("valid") > 0 || job.text("valid_group"),
            "Give --valid the files to validate on, in place of a share.");
  refuse_if(job.integer("patience").has_value(), "Leave out --patience.");
  refuse_if(job.text("cache").has_value(), "Leave out --cache.");
  if (const std::optional<std::string> needy = what_needs_length(job))
    refuse_if(!job.integer("steps"), fmt::format("For {}, pass --steps.", *needy));
  if (const std::optional<std::string> needy = what_needs_validation(job))
    refuse_if(job.texts("valid").empty(), fmt::format("For {}, give --valid the files to validate on.", *needy));
}

Job job_for_rows_after(Job job, int64_t step) {
  if (const std::optional<std::string> path = job.text("bad_rows")) job.set("bad_rows", bad_rows_after(*path, step));
  return job;
}

}  // namespace bivy::train
