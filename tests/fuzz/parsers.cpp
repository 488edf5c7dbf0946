// libFuzzer's entry. BIVY_FUZZ names the parser. Refusing the input is right, and any other way out is a fault.
#include <array>
#include <fstream>
#include <map>
#include <random>

#include "base/environment.h"
#include "base/text.h"
#include "cluster/protocol.h"
#include "data/storage/hadoop_credentials.h"
#include "data/storage/safetensors.h"
#include "data/storage/scratch_folder.h"
#include "data/storage/storage.h"
#include "data/table/formats/tfrecord.h"
#include "data/table/image.h"
#include "data/table/table.h"
#include "features/encoder.h"
#include "features/fit.h"
#include "features/folding.h"
#include "features/readings.h"
#include "features/written_list.h"
#include "graph/file.h"
#include "models/model.h"
#include "serve/protocols.h"
#include "train/options/job_file.h"

namespace bivy {
namespace {

/// As training does, with the last column as the label.
void read_table(std::string_view bytes) {
  static const data::ScratchFolder folder;
  const std::vector<std::string> files = {data::join_path(folder.path(), "table.csv")};
  std::ofstream(files[0]) << bytes;  // write_file would wait for the disk
  const data::Table table = data::Table::open(files, {.skips_bad_rows = bytes.size() % 2 == 1, .piece_bytes = 256});
  const auto each_chunk = [&](const auto& visit) {
    for (size_t piece = 0; piece < table.pieces().size(); ++piece) table.each_chunk(piece, table.columns(), visit);
  };
  features::Profile profile(table.columns(), {});
  each_chunk([&](const data::Chunk& chunk) { profile.add(chunk); });
  if (profile.rows() == 0 || table.columns().empty()) return;

  const features::Encoder encoder(features::fit(profile, {.label = table.columns().back()}).preprocessing);
  each_chunk([&](const data::Chunk& chunk) {
    encoder.encode_in_runs(chunk, /*with_label=*/true, [](const auto&, const auto&) {}, [](const auto&) {});
  });
}

/// Text is taken as one cell, in each of the ways that a cell can be read.
void read_cell(std::string_view bytes) {
  if (data::is_image(bytes)) {
    constexpr data::ImageShape kShape = {.channels = 3, .height = 3, .width = 2};
    std::vector<float> pixels(kShape.channels * kShape.height * kShape.width);
    data::decode_image(bytes, kShape, 1, pixels);
    return;
  }
  std::string scratch;
  features::loosest(bytes, scratch);
  features::composed(bytes, scratch);
  features::parse_number(bytes);
  features::WrittenList().parse(bytes);
  for (const double seconds : features::parse_date(bytes).readings) {
    if (!std::isnan(seconds)) features::iso_date(seconds, /*with_time=*/true);
  }
}

void read_frames(std::string_view bytes) {
  cluster::MessageAssembler assembler;
  for (const std::string& frame : split(bytes, '\n')) assembler.take(net::Frame(frame));
}

serve::Version served(const std::string& sample) {
  return {"model", 1, serve::serve_model(models::load_model("tests/e2e/format1/" + sample), {})};
}

/// Under both protocols, for a table's model and for a network. Binary tensors follow the first line.
void answer_request(std::string_view bytes) {
  static const std::array kVersions = {served("model"), served("network")};
  const std::string json_length = std::to_string(std::min(bytes.find('\n'), bytes.size()));
  const auto make_room = [](int64_t rows, int64_t /*bytes_per_row*/) {
    if (rows > 1000) throw InputError("the answer would be too large.");
  };
  for (const serve::Version& version : kVersions) {
    for (const auto answer : {serve::v1::predict, serve::v2::infer}) {
      try {
        answer(version, {.json_length = json_length, .body = bytes, .make_room = make_room});
      } catch (const InputError&) {
        continue;
      }
    }
  }
}

}  // namespace
}  // namespace bivy

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
extern "C" size_t LLVMFuzzerMutate(char* start, size_t size, size_t most);

/// Most changes to bytes only break the syntax of text. So half of the time, a number gives way to an awkward value.
extern "C" size_t LLVMFuzzerCustomMutator(char* start, size_t size, size_t most, unsigned seed) {
  static const std::vector<std::string> kAwkward = bivy::split(
      "0 1 2 -1 -2 65536 2147483647 2147483648 -2147483649 4294967296 4611686018427387904 9223372036854775807 "
      "-9223372036854775808 18446744073709551615 0.5 1e38 1e308 -1e308 1e-320 null true [] {} [0] 0,0",
      ' ');
  std::minstd_rand random(seed);
  std::string text(start, size);
  constexpr const char* kDigits = "0123456789";
  const size_t digit = text.find_first_of(kDigits, random() % (size + 1));
  if (digit == std::string::npos || random() % 2 == 0) return LLVMFuzzerMutate(start, size, most);
  constexpr const char* kOfNumber = "0123456789.-";
  const size_t begin = text.find_last_not_of(kOfNumber, digit) + 1;
  text.replace(begin, text.find_first_not_of(kOfNumber, digit) - begin, kAwkward[random() % kAwkward.size()]);
  return text.copy(start, most);
}

extern "C" int LLVMFuzzerTestOneInput(const char* start, size_t size) {
  using namespace bivy;
  // A table's first bytes say what its format is, so those targets differ in their seeds alone.
  static const std::map<std::string, void (*)(std::string_view)> kParsers = {
      {"csv", read_table},
      {"json", read_table},
      {"libsvm", read_table},
      {"npy", read_table},
      {"examples", [](std::string_view bytes) { read_table(data::as_tfrecord(bytes)); }},
      {"cells", read_cell},
      {"requests", answer_request},
      {"graph", [](std::string_view bytes) { read_graph(bytes, "input"); }},
      {"job", [](std::string_view bytes) { train::job_from_string(bytes); }},
      {"model",
       [](std::string_view bytes) { features::Encoder(models::model_from_string(bytes, "input").preprocessing); }},
      {"safetensors", [](std::string_view bytes) { data::parse_safetensors(bytes, "input"); }},
      {"frames",
       [](std::string_view bytes) {
         if (bytes.starts_with("HDTS")) {
           data::HadoopCredentials::parse(bytes, "input");
         } else {
           read_frames(bytes);
         }
       }},
  };
  static const auto kParse = kParsers.at(environment("BIVY_FUZZ"));
  try {
    kParse({start, size});
    return 0;
  } catch (const InputError&) {
    return 0;
  } catch (const PeerError&) {
    return 0;
  }
}
// NOLINTEND(readability-identifier-naming)
