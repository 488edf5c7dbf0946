#include "launch/lake_client.h"

#include "data/storage/scratch_folder.h"
#include "data/storage/storage.h"
#include "launch/bundle.h"
#include "launch/clients.h"
#include "launch/python.h"
#include "launch/this_program.h"

namespace bivy::launch {

std::string resolve_lake(const data::LakeTable& table) {
  const data::ScratchFolder scratch;
  const std::string answer = data::join_path(scratch.path(), "snapshot.json");
  output_of({{users_python(), launch_file(installed_program(), "lake.py"), table.format,
              table.metadata.empty() ? table.folder : table.metadata,
              table.version ? std::to_string(*table.version) : "", answer}},
            std::chrono::minutes(30));
  return data::read_file(answer);
}

}  // namespace bivy::launch
