#include "train/store/checkpoints.h"

#include <nlohmann/json.hpp>

#include "data/storage.h"
#include "support/expect.h"
#include "support/scratch.h"
#include "train/store/safetensors.h"

namespace bivy::train {
namespace {

using namespace std::string_literals;
using testing::throws;

TensorMap sample_tensors() {
  return {{"table", Tensor::of<float>({5, 2}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9})},
          {"a \"count\"", Tensor::scalar(DType::Int64, 7)},
          {"ids", Tensor::of<int32_t>({1, 7}, {1, 2, 3, 4, 5, 6, 7})},
          {"mask", Tensor::of<bool>({3}, {true, false, true})},
          {"none", Tensor(DType::Float32, {0, 4})}};
}

std::string bytes_of(const TensorMap& tensors) {
  std::string bytes;
  emit_safetensors(tensors, [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

std::string file_with(const std::string& header, const std::string& values) {
  const uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof(size)) + header + values;
}

TEST(Safetensors, ReadsWhatItWrites) {
  const testing::Scratch scratch;
  for (const TensorMap& tensors : {sample_tensors(), TensorMap()}) {
    write_safetensors(scratch.path("w"), tensors);
    EXPECT_EQ(read_safetensors(scratch.path("w")), tensors);
  }
}

TEST(Safetensors, PutsTheWidestTypeFirstAndPadsTheHeader) {
  const TensorMap tensors = {{"a", Tensor::scalar(DType::Bool, 1)}, {"b", Tensor::of<float>({1}, {1})}};
  EXPECT_EQ(bytes_of(tensors), file_with(R"({"b":{"dtype":"F32","shape":[1],"data_offsets":[0,4]},)"
                                         R"("a":{"dtype":"BOOL","shape":[],"data_offsets":[4,5]}}     )",
                                         "\0\0\x80\x3f\x01"s));
}

TEST(Safetensors, SkipsMetadata) {
  EXPECT_TRUE(parse_safetensors(file_with(R"({"__metadata__":{"format":"pt"}})", ""), "w").empty());
}

TEST(Safetensors, RefusesEveryTruncation) {
  const std::string bytes = bytes_of(sample_tensors());
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_TRUE(throws<InputError>([&] { parse_safetensors(bytes.substr(0, size), "w.st"); }, {"w.st"}));
  }
}

TEST(Safetensors, RefusesHeadersThatDoNotDescribeTheValues) {
  for (
      const char* header : {
          R"([])",
          R"({})",
          R"({"a":5})",
          R"({"a":{"dtype":"F16","shape":[2],"data_offsets":[0,4]}})",
          R"({"a":{"dtype":"BOOL","shape":[4],"data_offsets":[0,4]}})",
          R"({"a":{"dtype":"F32","shape":[2],"data_offsets":[0,4]}})",
          R"({"a":{"dtype":"F32","shape":[-1,-1],"data_offsets":[0,4]}})",
          R"({"a":{"dtype":"F32","shape":[1.0],"data_offsets":[0,4]}})",
          R"({"a":{"dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,4]}})",
          R"({"a":{"dtype":"F32","shape":[1000000000000],"data_offsets":[0,4000000000000]}})",
          R"({"a":{"dtype":"F32","shape":[2],"data_offsets":[18446744073709551612,4]}})",
          R"({"a":{"dtype":"F32","shape":[1],"data_offsets":[4]}})",
          R"({"a":{"dtype":"F32","shape":[],"data_offsets":[0,4]},"b":{"dtype":"F32","shape":[],"data_offsets":[0,4]}})",
      }) {
    EXPECT_TRUE(throws<InputError>([&] { parse_safetensors(file_with(header, "abcd"), "w.st"); }, {"w.st"})) << header;
  }
}

class CheckpointFolder : public ::testing::Test {
 public:
  void save(std::initializer_list<int64_t> steps) const {
    for (const int64_t step : steps) checkpoints.save(step, sample_tensors(), {{"step", step}});
  }
  std::optional<Checkpoint> latest() {
    return checkpoints.latest([&](const std::string& warning) { warnings.push_back(warning); });
  }
  std::string listing() const {
    std::string names;
    for (const auto& entry : data::list_folder(scratch.path("c"))) names.append(data::base_name(entry.path)) += ' ';
    return names;
  }

  testing::Scratch scratch;
  Checkpoints checkpoints{scratch.path("c"), 24};
  std::vector<std::string> warnings;
};

TEST_F(CheckpointFolder, RestoresShardedTensorsAndStateExactly) {
  EXPECT_FALSE(latest());
  const Json state = {{"best", INFINITY}, {"third", 1.0 / 3}, {"key", UINT64_MAX}};
  checkpoints.save(12, sample_tensors(), state);
  EXPECT_TRUE(data::exists(scratch.path("c/step-12/shard-00003.safetensors")));
  const Checkpoint restored = latest().value();
  EXPECT_EQ(restored.step, 12);
  EXPECT_EQ(restored.tensors, sample_tensors());
  EXPECT_EQ(*restored.state, state);
}

TEST_F(CheckpointFolder, KeepsTheLastThreeAndWhatIsNotItsOwn) {
  scratch.write("c/step-1-best/notes", "mine");
  save({8, 9, 10, 100});
  EXPECT_EQ(listing(), "step-1-best step-10 step-100 step-9 ");
  EXPECT_EQ(latest()->step, 100);
  checkpoints.clear();
  EXPECT_EQ(listing(), "step-1-best ");
}

TEST_F(CheckpointFolder, PassesOverAnUnfinishedOneInSilence) {
  save({1, 2});
  data::remove_tree(scratch.path("c/step-2/manifest.json"));
  EXPECT_EQ(latest()->step, 1);
  EXPECT_TRUE(warnings.empty());
  save({3});
  EXPECT_EQ(listing(), "step-1 step-3 ");
}

TEST_F(CheckpointFolder, FallsBackWithAWarningWhicheverFileIsDamaged) {
  save({1, 2});
  for (const data::FileInfo& file : data::list_folder(scratch.path("c/step-2"))) {
    const std::string sound = data::read_file(file.path);
    std::string flipped = sound;
    flipped[flipped.size() - 10] ^= 1;
    for (const std::string& bytes : {flipped, sound.substr(0, sound.size() / 2), ""s}) {
      data::write_file(file.path, bytes);
      warnings.clear();
      EXPECT_EQ(latest()->step, 1) << file.path;
      EXPECT_NE(warnings.at(0).find("step-2 is damaged"), std::string::npos);
    }
    data::write_file(file.path, sound);
  }
  EXPECT_EQ(latest()->step, 2);
}

TEST_F(CheckpointFolder, DamagedLaterOnesDoNotCrowdOutNewOnes) {
  save({7, 8, 9});
  save({8, 2});
  EXPECT_EQ(listing(), "step-2 ");
}

TEST_F(CheckpointFolder, SaysSoWhenAllAreDamaged) {
  save({1});
  data::remove_tree(scratch.path("c/step-1/state.cbor"));
  EXPECT_TRUE(throws<InputError>([&] { latest(); }, {"state.cbor is missing", "--overwrite"}));
}

TEST_F(CheckpointFolder, RefusesANewerFormat) {
  save({1});
  scratch.write("c/step-2/manifest.json", R"({"format": 2})");
  EXPECT_TRUE(throws<InputError>([&] { latest(); }, {"format 2", "newer Bivy"}));
}

}  // namespace
}  // namespace bivy::train
