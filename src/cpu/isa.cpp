#include "cpu/isa.h"

#include <atomic>
#include <cstdlib>
#include <string_view>

#include "core/error.h"

// clang-format off
namespace nonlin {
namespace portable { extern const cpu::Isa kIsa; }
namespace avx2 { extern const cpu::Isa kIsa; }
namespace avx512 { extern const cpu::Isa kIsa; }
namespace neon { extern const cpu::Isa kIsa; }
}  // namespace nonlin
// clang-format on

namespace nonlin::cpu {

namespace {

// How wide an instruction set is. A cap that names another processor's set counts as its like.
enum class Level : uint8_t { kPortable, kVector, kWideVector };

Level level_of(const char* cap) {
  if (cap == nullptr) return Level::kWideVector;
  const std::string_view name = cap;
  if (name == "portable") return Level::kPortable;
  if (name == "avx2" || name == "neon") return Level::kVector;
  if (name == "avx512") return Level::kWideVector;
  fail(NONLIN_ERROR_VALUE, "the instruction set is \"", name,
       "\"; it must be portable, avx2, avx512 or neon");
}

const Isa& best_up_to([[maybe_unused]] Level cap) {
#ifdef __x86_64__
  // Every processor with these has F16C, AES and CLMUL too. The checks cover the kernel's support.
  __builtin_cpu_init();
  [[maybe_unused]] const bool has_avx2 = __builtin_cpu_supports("avx2") &&
                                         __builtin_cpu_supports("fma") &&
                                         __builtin_cpu_supports("bmi2");
#ifdef NONLIN_HAS_AVX512
  if (cap >= Level::kWideVector && has_avx2 && __builtin_cpu_supports("avx512f") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw")) {
    return avx512::kIsa;
  }
#endif
#ifdef NONLIN_HAS_AVX2
  if (cap >= Level::kVector && has_avx2) return avx2::kIsa;
#endif
#elif defined(NONLIN_HAS_NEON)
  if (cap >= Level::kVector) return neon::kIsa;
#endif
  return portable::kIsa;
}

std::atomic<const Isa*> chosen = nullptr;

// A wrong NONLIN_ISA fails every call, rather than being silently ignored.
const Isa& choose_from_environment() {
  const char* cap = std::getenv("NONLIN_ISA");
  try {
    const Isa* isa = &best_up_to(level_of(cap != nullptr && *cap != 0 ? cap : nullptr));
    const Isa* none = nullptr;
    return chosen.compare_exchange_strong(none, isa) ? *isa : *none;
  } catch (const Failure& failure) {
    fail(failure.status, "NONLIN_ISA: ", failure.what());
  }
}

}  // namespace

const Isa& current_isa() {
  const Isa* isa = chosen.load(std::memory_order_relaxed);
  return isa != nullptr ? *isa : choose_from_environment();
}

void cap_isa(const char* name) { chosen = &best_up_to(level_of(name)); }

const char* built_isas() { return NONLIN_BUILT_ISAS; }

}  // namespace nonlin::cpu
