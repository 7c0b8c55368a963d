#include "cpu/thread_count.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <string>
#include <thread>

#include "core/error.h"

namespace nonlin::cpu {

namespace {

int cores_in_affinity_mask() {
#ifdef __linux__
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) == 0) return CPU_COUNT(&mask);
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

// The cores' worth of time that a cgroup's files allow; they say "max" or -1 for no limit.
double cores_allowed(std::istream& quota_file, std::istream& period_file) {
  double quota = 0;
  double period = 0;
  const bool limited = quota_file >> quota && period_file >> period && quota > 0 && period > 0;
  return limited ? quota / period : kMaxThreads;
}

// The tightest CPU quota of the container (cgroup 1), or of this cgroup and its parents (cgroup 2).
int cores_in_quota() {
  std::ifstream quota("/sys/fs/cgroup/cpu/cpu.cfs_quota_us");
  std::ifstream period("/sys/fs/cgroup/cpu/cpu.cfs_period_us");
  double cores = cores_allowed(quota, period);
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::string path = line.substr(3);; path.resize(path.rfind('/'))) {
      std::ifstream limit("/sys/fs/cgroup" + path + "/cpu.max");
      cores = std::min(cores, cores_allowed(limit, limit));
      if (path.empty()) break;
    }
  }
  return static_cast<int>(std::ceil(std::min<double>(cores, kMaxThreads)));
}

int default_count() {
  if (const char* text = std::getenv("NONLIN_NUM_THREADS")) {
    const long asked = std::strtol(text, nullptr, 10);
    if (asked > 0) return static_cast<int>(std::min<long>(asked, kMaxThreads));
  }
  return std::max(1, std::min(cores_in_affinity_mask(), cores_in_quota()));
}

std::atomic<int> count_in_use = 0;

}  // namespace

int thread_count() {
  int count = count_in_use.load(std::memory_order_relaxed);
  if (count != 0) return count;
  const int found = default_count();
  return count_in_use.compare_exchange_strong(count, found) ? found : count;
}

void set_thread_count(int count) {
  if (count < 0 || count > kMaxThreads) {
    fail(NONLIN_ERROR_VALUE, "the number of threads is ", count, "; it must be from 1 to ",
         kMaxThreads, ", or 0 for the default");
  }
  count_in_use = count;
}

}  // namespace nonlin::cpu
