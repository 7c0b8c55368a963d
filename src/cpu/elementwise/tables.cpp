#include "cpu/elementwise/tables.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>
#include <new>
#include <numeric>

#include "core/made_once.h"

namespace nonlin::cpu {

namespace {

constexpr int kCacheSize = 32;         // At most 512 KiB each.
constexpr int64_t kLeastCount = 4096;  // A shorter call would mostly miss the processor's caches.
// Tables are filled once the formula has done twice that much work, so parameters that change with
// every call cost little.
constexpr int64_t kCountThatPays = 2 * kTableEntries;

struct Key {
  const OpDefinition* op = nullptr;
  PassId id = {};
  std::array<uint64_t, kMaxParams> param_bits = {};

  bool operator==(const Key&) const = default;
};

struct Entry {
  Key key;
  int64_t elements = 0;
  uint64_t last_use = 0;
  std::shared_ptr<const void> tables;
};

struct Cache {
  // Only ever tried: a caller that finds it held, as a forked child may, does without tables.
  std::mutex mutex;
  std::array<Entry, kCacheSize> entries;
  uint64_t clock = 0;

  Entry& find_or_add(const Key& key) {
    auto* entry = std::ranges::find(entries, key, &Entry::key);
    if (entry == entries.end()) {
      entry = std::ranges::min_element(entries, {}, &Entry::last_use);
      *entry = {key, 0, 0, nullptr};
    }
    entry->last_use = ++clock;
    return *entry;
  }
};

std::atomic<Cache*> the_cache = nullptr;

// Runs the float32 kernel on every 16-bit number, with 1 for each input that only multiplies.
std::shared_ptr<const void> fill_tables(const Job& job, const Kernel& kernel, const void* context,
                                        const Support& support) {
  constexpr int kBatch = 1024;
  const Loop& loop = job.loop;
  const bool values = kernel.lookup == Lookup::kValue;
  // An entry has a 16-bit result, or a float32 factor for each of the first two outputs. Any others
  // are products of those.
  const int factors = std::min(loop.operands - loop.inputs, 2);
  const int64_t entry_size = values ? int64_t{sizeof(uint16_t)} : factors * int64_t{sizeof(float)};
  const std::shared_ptr<char[]> tables(new char[kTableEntries * entry_size]);

  uint16_t numbers[kBatch];
  float x[kBatch];
  alignas(float) char results[3][kBatch * sizeof(float)];
  float ones[kMaxStep];
  std::ranges::fill(ones, 1.0F);
  auto* const x_bytes = reinterpret_cast<char*>(x);
  for (int first = 0; first < kTableEntries; first += kBatch) {
    std::iota(numbers, numbers + kBatch, first);
    support.widen(job.id.dtype, reinterpret_cast<const char*>(numbers), x_bytes, kBatch);
    Strip strip = {kBatch / kernel.step, 0, {}, {}, {}};
    for (int i = 0; i < loop.operands; ++i) {
      if (i < loop.inputs && i != indexed_operand(kernel.lookup)) {
        strip.data[i] = reinterpret_cast<char*>(ones);
        continue;
      }
      strip.data[i] = i < loop.inputs ? x_bytes : results[std::min(i - loop.inputs, factors)];
      strip.advance[i] = kernel.step * static_cast<ptrdiff_t>(sizeof(float));
    }
    kernel.run(context, strip);
    char* const entries = tables.get() + first * entry_size;
    if (values) {
      support.narrow(job.id.dtype, results[0], entries, kBatch);
    } else {
      support.copy(sizeof(float), {results[0], sizeof(float), sizeof(results[0])},
                   {entries, entry_size, sizeof(float)}, factors, kBatch);
    }
  }
  return tables;
}

}  // namespace

std::shared_ptr<const void> tables_for(const Job& job, const Kernel& kernel, const void* context,
                                       const Support& support) try {
  if (kernel.lookup == Lookup::kNone || job.loop.count < kLeastCount) return nullptr;
  Cache& cache = made_once(the_cache);
  const Key key = {job.op, job.id, bit_cast<decltype(Key::param_bits)>(job.params)};

  std::unique_lock lock(cache.mutex, std::try_to_lock);
  if (!lock) return nullptr;
  Entry& entry = cache.find_or_add(key);
  if (entry.tables != nullptr) return entry.tables;
  entry.elements += job.loop.count;
  if (entry.elements < kCountThatPays) return nullptr;
  lock.unlock();

  std::shared_ptr<const void> tables = fill_tables(job, kernel, context, support);
  if (lock.try_lock()) cache.find_or_add(key).tables = tables;
  return tables;
} catch (const std::bad_alloc&) {
  return nullptr;
}

}  // namespace nonlin::cpu
