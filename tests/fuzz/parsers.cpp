// libFuzzer's entry. BIVY_FUZZ names the parser. Refusing the input is right, and any other way out is a fault.
#include <map>

#include "base/environment.h"
#include "base/text.h"
#include "cluster/protocol.h"
#include "data/safetensors.h"
#include "data/scratch_folder.h"
#include "data/storage.h"
#include "data/stores/hadoop_credentials.h"
#include "data/table.h"
#include "data/tfrecord.h"
#include "features/profile.h"
#include "graph/file.h"
#include "models/model.h"
#include "train/job/job_file.h"

namespace bivy {
namespace {

void read_table(std::string_view bytes) {
  static const data::ScratchFolder folder;
  const std::vector<std::string> files = {data::join_path(folder.path(), "table.csv")};
  data::write_file(files[0], bytes);
  const data::Table table = data::Table::open(files, {.piece_bytes = 256});
  features::Profile profile(table.columns(), {});  // which reads each cell as a number and as a date
  for (size_t piece = 0; piece < table.pieces().size(); ++piece) {
    table.each_chunk(piece, table.columns(), [&](const data::Chunk& chunk) { profile.add(chunk); });
  }
}

void read_frames(std::string_view bytes) {
  cluster::MessageAssembler assembler;
  for (const std::string& frame : split(bytes, '\n')) assembler.take(net::Frame(frame));
}

}  // namespace
}  // namespace bivy

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* start, size_t size) {
  using namespace bivy;
  static const std::map<std::string, void (*)(std::string_view)> kParsers = {
      {"csv", read_table},
      {"json", read_table},
      {"npy", read_table},
      {"examples", [](std::string_view bytes) { read_table(data::as_tfrecord(bytes)); }},
      {"frames", read_frames},
      {"graph", [](std::string_view bytes) { read_graph(bytes, "input"); }},
      {"job", [](std::string_view bytes) { train::job_from_string(bytes); }},
      {"model", [](std::string_view bytes) { models::model_from_string(bytes, "input"); }},
      {"safetensors", [](std::string_view bytes) { data::parse_safetensors(bytes, "input"); }},
      {"tokens", [](std::string_view bytes) { data::HadoopCredentials::parse(bytes, "input"); }},
  };
  try {
    kParsers.at(environment("BIVY_FUZZ"))({start, size});
    return 0;
  } catch (const InputError&) {
    return 0;
  } catch (const PeerError&) {
    return 0;
  }
}
