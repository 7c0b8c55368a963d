// Results depend neither on the instruction set nor on the caller's floating-point mode.
#include <algorithm>
#include <cfenv>
#include <sstream>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "engine/suite.h"
#include "harness/layout.h"

namespace proof {
namespace {

#if defined(__x86_64__)
constexpr uint64_t kFlushBits = 0x8040;  // FTZ and DAZ.
constexpr uint64_t kStatusBits = 0x3f;
uint64_t control_register() { return _mm_getcsr() & ~kStatusBits; }
void set_control_register(uint64_t bits) { _mm_setcsr(static_cast<unsigned>(bits)); }
#elif defined(__aarch64__)
constexpr uint64_t kFlushBits = 1 << 24 | 1 << 19;  // FZ and FZ16.
uint64_t control_register() {
  uint64_t bits = 0;
  asm volatile("mrs %0, fpcr" : "=r"(bits));
  return bits;
}
void set_control_register(uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits)); }
#else
constexpr uint64_t kFlushBits = 0;
uint64_t control_register() { return static_cast<uint64_t>(std::fegetround()); }
void set_control_register(uint64_t /*bits*/) {}
#endif

// Runs the call with subnormals flushed, and tells whether it left the mode as it was.
bool run_in_mode(const Call& call, int rounding) {
  std::fenv_t saved;
  std::fegetenv(&saved);
  std::fesetround(rounding);
  set_control_register(control_register() | kFlushBits);
  const uint64_t before = control_register();
  const Outcome outcome = try_run(call);
  const bool kept = control_register() == before && std::fegetround() == rounding;
  std::fesetenv(&saved);
  EXPECT_EQ(outcome.status, NONLIN_OK) << outcome.message;
  return kept;
}

std::string differences_between_isas(const Call& reference) {
  const Call blank = reference.copy();
  EXPECT_EQ(nonlin_set_isa("portable"), NONLIN_OK);
  EXPECT_STREQ(nonlin_info("isa"), "portable");
  run(reference);
  std::istringstream built(nonlin_info("isas"));
  for (std::string isa; built >> isa;) {
    EXPECT_EQ(nonlin_set_isa(isa.c_str()), NONLIN_OK);
    if (isa == "portable" || isa != nonlin_info("isa")) continue;  // The processor lacks it.
    const Call call = blank.copy();
    run(call);
    const std::string found = differences(call, reference, Sums::kCompare);
    if (!found.empty()) return isa.append(": ").append(found);
  }
  return {};
}

class Modes : public SubjectTest {
 protected:
  void TearDown() override { nonlin_set_isa(nullptr); }

  // With parameters that have to be rounded, too.
  [[nodiscard]] std::vector<Variant> variants() const {
    std::vector<Variant> all = other_variants(variant);
    all.resize(std::min<size_t>(all.size(), 1));
    all.push_back(variant);
    return all;
  }

  const Fill fill = varied();
};

TEST_P(Modes, EveryInstructionSetGivesTheSameBits) {
  for (const Variant& tested : variants()) {
    for (const Pass pass : passes_of(tested)) {
      for (const bool shared : {false, true}) {
        ASSERT_NONE(differences_between_isas(
            filled_call(tested, pass, dtype, {3, 667}, fill, {.shared = shared})));
      }
    }
  }
}

TEST_P(Modes, TheCallersModeIsIgnoredAndKept) {
  for (const Variant& tested : variants()) {
    for (const Pass pass : passes_of(tested)) {
      const Call reference = filled_call(tested, pass, dtype, {3, 333}, fill);
      run(reference);
      for (const int rounding : {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
        const Call call = Call::of(tested, pass, reference.inputs);
        ASSERT_TRUE(run_in_mode(call, rounding)) << call.describe();
        ASSERT_NONE(differences(call, reference, Sums::kCompare)) << "rounding " << rounding;
      }
    }
  }
}

// Large enough to start threads, which inherit the mode, and to fill a table.
TEST_P(Modes, TheCallersModeReachesNeitherThreadsNorTables) {
  const Call reference = row_call({}, 1000, fill);
  Call call = repeated(reference, 300);
  call.num_threads = 3;
  run(reference);
  ASSERT_TRUE(run_in_mode(call, FE_UPWARD));
  ASSERT_NONE(differences(call, reference, Sums::kIgnore));
}

NONLIN_TEST_SUBJECTS(Modes, any_op);

#ifdef __x86_64__
TEST(InstructionSet, EachThatIsBuiltIsUsedWhereTheProcessorHasIt) {
  const std::string built = nonlin_info("isas");
  for (const auto& [isa, present] : {std::pair{"avx2", __builtin_cpu_supports("avx2") != 0},
                                     {"avx512", __builtin_cpu_supports("avx512vl") != 0}}) {
    ASSERT_EQ(nonlin_set_isa(isa), NONLIN_OK);
    EXPECT_EQ(nonlin_info("isa") == std::string(isa),
              present && built.find(isa) != std::string::npos)
        << isa;
  }
  nonlin_set_isa(nullptr);
}
#endif

TEST(InstructionSet, AnUnknownOneIsRefused) {
  const std::string before = nonlin_info("isa");
  EXPECT_EQ(nonlin_set_isa("mmx"), NONLIN_ERROR_VALUE);
  EXPECT_NE(std::string(nonlin_last_error()).find("mmx"), std::string::npos);
  EXPECT_EQ(nonlin_info("isa"), before);
}

}  // namespace
}  // namespace proof
