#include "cpu/tile_code.h"

#ifdef __x86_64__
#include <xbyak/xbyak.h>

#include <algorithm>
#include <map>

#include "cpu/panels.h"
#include "cpu/tile_trace.h"

namespace bivy::cpu {
namespace {

using Xbyak::Xmm;
using Code = TileTrace::Code;
using Source = TileTrace::Operand::Kind;
using Stream = TileProgram::Stream;

// A slot is a register for each of the vectors that go through a stage together: four of AVX-512's 32, or two of
// AVX2's 16. Their instructions take turns, so that none waits for the one before.
constexpr int kMostSlots = 7;
constexpr int kMostLanes = 16;

/// One vector of an operand.
class Lanes {
 public:
  explicit Lanes(const Xmm& in_register) : register_(in_register) {}
  explicit Lanes(const Xbyak::Address& in_memory) : address_(in_memory), is_in_memory_(true) {}

  const Xmm* in_register() const { return is_in_memory_ ? nullptr : &register_; }
  bool is(const Xmm& other) const { return !is_in_memory_ && register_ == other; }
  const Xbyak::Operand& operator*() const {
    if (is_in_memory_) return address_;
    return register_;
  }

 private:
  Xmm register_;
  Xbyak::Address address_;
  bool is_in_memory_ = false;
};

/// Writes a loop for each trace, with AVX2 or AVX-512. The constants follow the last.
class LoopWriter : public Xbyak::CodeGenerator {
 public:
  LoopWriter(size_t instructions, int lanes)
      : CodeGenerator((instructions + 1) * kMostBytesEach, Xbyak::DontSetProtectRWE),
        lanes_(lanes),
        vectors_(lanes == kMostLanes ? 4 : 2) {}

  TileCode::Function write_loop(const TileTrace& trace, std::span<const Stream> fetched) {
    align(64);
    const auto function = getCurr<TileCode::Function>();
    xor_(kLane, kLane);
    const Xbyak::Label again = L();
    for (const Stream& stream : fetched) fetch_next_tile(stream);
    for (const TileTrace::Instruction& instruction : trace.instructions) write(trace, instruction);
    add(kLane, vectors_ * lanes_);
    cmp(kLane, kCount);
    jb(again);
    vzeroupper();
    ret();
    return function;
  }

  /// Whether the code may now run.
  bool finish() {
    align(64);
    for (auto& [bits, label] : constants_) {
      L(label);
      for (int lane = 0; lane < lanes_; ++lane) dd(bits);
    }
    return setProtectModeRE(/*throwException=*/false);
  }

 private:
  // With its constants. Pages that are not written cost nothing.
  static constexpr size_t kMostBytesEach = 512;
  // The first two are a loop's arguments.
  static constexpr Xbyak::Reg64 kValues = Xbyak::util::rdi;
  static constexpr Xbyak::Reg64 kCount = Xbyak::util::rsi;
  static constexpr Xbyak::Reg64 kLane = Xbyak::util::rdx;
  static constexpr Xbyak::Reg64 kResult = Xbyak::util::rax;
  static constexpr std::array kOperands = {Xbyak::util::r8, Xbyak::util::r9, Xbyak::util::r10, Xbyak::util::r11};
  static constexpr int kAvx2Mask = 15;
  enum Predicate : uint8_t { Equal, Less, LessEqual };

  int first_spare() const { return kMostSlots * vectors_; }
  Xmm vector(int number) const { return {lanes_ == kMostLanes ? Xmm::ZMM : Xmm::YMM, number}; }
  /// A narrowed value takes half of its register.
  Xmm result_of(const TileTrace::Instruction& instruction, int turn) const {
    const Xmm whole = vector((instruction.slot * vectors_) + turn);
    return instruction.code == Code::Narrow ? Xmm(whole.isZMM() ? Xmm::YMM : Xmm::XMM, whole.getIdx()) : whole;
  }

  void point_at(const Xbyak::Reg64& pointer, size_t value) {
    mov(pointer, ptr[kValues + (value * sizeof(Tile)) + offsetof(Tile, lanes)]);
  }

  Xbyak::Address address(const Xbyak::Reg64& pointer, bool is_narrow, int64_t lanes_ahead) const {
    const int bytes = is_narrow ? sizeof(BFloat16) : sizeof(float);
    return ptr[pointer + (kLane * bytes) + (lanes_ahead * bytes)];
  }

  void fetch_next_tile(const Stream& stream) {
    const int in_a_line = stream.view->narrow ? 2 * kMostLanes : kMostLanes;
    point_at(kResult, stream.value);
    for (int lane = 0; lane < vectors_ * lanes_; lane += in_a_line) {
      prefetcht1(address(kResult, stream.view->narrow, kTileLength + lane));
    }
  }

  void write(const TileTrace& trace, const TileTrace::Instruction& instruction) {
    const std::vector<std::optional<Lanes>> shared = prepare_operands(instruction);
    const bool is_stored = instruction.stored_as != TileProgram::kNone;
    if (is_stored) point_at(kResult, instruction.stored_as);
    for (int turn = 0; turn < vectors_; ++turn) {
      std::vector<Lanes> operands;
      for (size_t i = 0; i < shared.size(); ++i) {
        if (const auto [kind, number] = instruction.operands[i]; kind == Source::Made) {
          operands.emplace_back(result_of(trace.instructions[number], turn));
        } else {
          operands.push_back(
              shared[i].value_or(Lanes(address(kOperands.at(i), instruction.code == Code::Widen, turn * lanes_))));
        }
      }
      const Xmm result = result_of(instruction, turn);
      compute(instruction.code, result, operands);
      if (is_stored) vmovups(address(kResult, instruction.code == Code::Narrow, turn * lanes_), result);
    }
  }

  // It points at the tiles, and gives the operands that all the vectors share. Those are loaded once, while registers
  // last, or loads would limit a polynomial.
  std::vector<std::optional<Lanes>> prepare_operands(const TileTrace::Instruction& instruction) {
    const bool needs_mask = instruction.operands.size() == kOperands.size();
    const int end = lanes_ == kMostLanes ? 32 : (needs_mask ? kAvx2Mask : 16);
    int spare = first_spare() + 1;
    std::vector<std::optional<Lanes>> shared;
    for (const auto [kind, number] : instruction.operands) {
      const Xbyak::Reg64& pointer = kOperands.at(shared.size());
      if (kind == Source::Tile || kind == Source::Scalar) point_at(pointer, number);
      std::optional<Lanes>& lanes = shared.emplace_back();
      if (kind == Source::Tile || kind == Source::Made) continue;
      const Xbyak::Address place = kind == Source::Scalar ? ptr[pointer] : ptr[rip + constants_[number]];
      if (spare < end) vmovups(vector(spare), place);
      lanes = spare < end ? Lanes(vector(spare++)) : Lanes(place);
    }
    return shared;
  }

  // `result` may be an operand's register.
  void compute(Code code, const Xmm& result, const std::vector<Lanes>& x) {
    constexpr uint8_t kFractionBits = 23;
    // clang-format off
    switch (code) {
      case Code::Copy: vmovups(result, *x[0]); break;
      case Code::Add: vaddps(result, loaded(x[0]), *x[1]); break;
      case Code::Sub: vsubps(result, loaded(x[0]), *x[1]); break;
      case Code::Mul: vmulps(result, loaded(x[0]), *x[1]); break;
      case Code::Div: vdivps(result, loaded(x[0]), *x[1]); break;
      case Code::Sqrt: vsqrtps(result, *x[0]); break;
      case Code::Min: vminps(result, loaded(x[0]), *x[1]); break;
      case Code::Max: vmaxps(result, loaded(x[0]), *x[1]); break;
      case Code::MulAdd: multiply_add(false, result, x[0], x[1], x[2]); break;
      case Code::NegMulAdd: multiply_add(true, result, x[0], x[1], x[2]); break;
      case Code::IfEqual: choose(Equal, result, x); break;
      case Code::IfLess: choose(Less, result, x); break;
      case Code::IfLessEqual: choose(LessEqual, result, x); break;
      case Code::And: vandps(result, loaded(x[0]), *x[1]); break;
      case Code::Xor: vxorps(result, loaded(x[0]), *x[1]); break;
      case Code::SubtractBits: vpsubd(result, loaded(x[0]), *x[1]); break;
      case Code::BitsUp: vpslld(result, loaded(x[0]), kFractionBits); break;
      case Code::BitsDown: vpsrad(result, loaded(x[0]), kFractionBits); break;
      case Code::BitsAsNumber: vcvtdq2ps(result, *x[0]); break;
      case Code::Widen: vpmovzxwd(result, *x[0]); vpslld(result, result, 16); break;
      case Code::Narrow: vcvtneps2bf16(result, loaded(x[0])); break;
    }
    // clang-format on
  }

  // Only an instruction's last operand can lie in memory.
  Xmm loaded(const Lanes& operand) {
    if (operand.in_register() != nullptr) return *operand.in_register();
    const Xmm spare = vector(first_spare());
    vmovups(spare, *operand);
    return spare;
  }

  // The instructions overwrite a factor or the term.
  void multiply_add(bool negates, const Xmm& result, const Lanes& a, const Lanes& b, const Lanes& term) {
    if (a.is(result) || b.is(result)) {
      const Xmm other = loaded(a.is(result) ? b : a);
      (this->*(negates ? &LoopWriter::vfnmadd213ps : &LoopWriter::vfmadd213ps))(result, other, *term);
      return;
    }
    if (!term.is(result)) vmovups(result, *term);
    (this->*(negates ? &LoopWriter::vfnmadd231ps : &LoopWriter::vfmadd231ps))(result, loaded(a), *b);
  }

  void choose(Predicate test, const Xmm& result, const std::vector<Lanes>& x) {
    if (lanes_ == kMostLanes) {
      vcmpps(k1, loaded(x[0]), *x[1], test);
      vblendmps(result | k1, loaded(x[3]), *x[2]);
    } else {
      const Xmm mask = vector(kAvx2Mask);
      vcmpps(mask, loaded(x[0]), *x[1], test);
      vblendvps(result, loaded(x[3]), *x[2], mask);
    }
  }

  int lanes_;
  int vectors_;
  std::map<uint32_t, Xbyak::Label> constants_;
};

// Each is as long as the registers allow.
std::vector<TileCode::Stage> find_stages(const TileProgram& program) {
  // A bound on the work of finding them.
  constexpr size_t kMostActions = 48;
  using Kind = TileProgram::Formula::Kind;
  const bool can_round = has_bfloat16_vectors();
  std::vector<TileCode::Stage> stages;
  for (size_t at = 0; at < program.actions.size(); ++at) {
    const std::optional<TileProgram::Formula>& formula = program.actions[at].formula;
    if (!formula || (!can_round && (formula->kind == Kind::Narrow || formula->kind == Kind::Round))) continue;
    const bool follows = !stages.empty() && stages.back().end == at && at - stages.back().first < kMostActions;
    if (!follows || TileTrace(program, stages.back().first, at + 1).slots > kMostSlots) stages.push_back({at});
    stages.back().end = at + 1;
  }
  return stages;
}

}  // namespace

TileCode::TileCode(const TileProgram& program) {
  const auto lanes = static_cast<int>(panel_kernels(Precision::Float32).lanes);
  if (lanes < kMostLanes / 2) return;
  std::vector<Stage> stages = find_stages(program);
  if (stages.empty()) return;
  std::vector<TileTrace> traces;
  size_t instructions = 0;
  for (const Stage& stage : stages) {
    instructions += traces.emplace_back(program, stage.first, stage.end).instructions.size();
    BIVY_CHECK(traces.back().slots <= kMostSlots);
  }

  // Memory would lie idle while the stages compute. So each fetches some of the streams' next tiles, by its length.
  const std::vector<Stream>& streams = program.fetched;
  const auto writer = std::make_shared<LoopWriter>(instructions + streams.size(), lanes);
  for (size_t i = 0, done = 0; i < stages.size(); ++i) {
    const size_t first = streams.size() * done / instructions;
    done += traces[i].instructions.size();
    const std::span fetched = std::span(streams).first(streams.size() * done / instructions).subspan(first);
    stages[i].run = writer->write_loop(traces[i], fetched);
  }
  if (!writer->finish()) return;
  memory_ = writer;
  stages_ = std::move(stages);
}

}  // namespace bivy::cpu
#else
bivy::cpu::TileCode::TileCode(const TileProgram& /*program*/) {}
#endif
