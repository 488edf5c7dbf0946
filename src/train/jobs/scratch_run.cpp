#include "train/jobs/scratch_run.h"

#include "base/error.h"
#include "data/storage/scratch_folder.h"
#include "train/run/run_paths.h"

namespace bivy::train {

void in_scratch_run(const std::string& out, const std::function<void(const std::string&)>& use) {
  data::ScratchFolder scratch(out.empty() ? std::nullopt : std::optional(out));
  try {
    use(scratch.path());
  } catch (const Error& error) {
    const RunPaths paths{scratch.path()};
    if (std::string_view(error.what()).find(paths.logs()) != std::string_view::npos) {
      scratch.keep();
      data::remove_tree(paths.cache());
    }
    throw;
  }
}

}  // namespace bivy::train
