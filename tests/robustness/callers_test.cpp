// Many callers at once, from the library's first use on, while its settings change. The `races`
// preset runs this under TSan.
#include <gtest/gtest.h>

#include <latch>
#include <string>
#include <thread>

#include "robustness/workload.h"

namespace proof {
namespace {

constexpr int kCallers = 5;
constexpr int kTurns = 54;

Workload::Kind kind_at(int turn) {
  return turn % 4 < 3 ? Workload::kTable : turn % 8 == 3 ? Workload::kSum : Workload::kRow;
}

// There are more values than the cache has tables, so some are dropped while in use.
double alpha_at(int turn) { return 1 + turn; }

void change_settings(int caller, int turn) {
  EXPECT_EQ(nonlin_set_num_threads((caller + turn) % 5), NONLIN_OK);
  EXPECT_EQ(nonlin_set_isa(turn % 7 == caller ? "portable" : nullptr), NONLIN_OK);
  EXPECT_NE(nonlin_info("isa"), nullptr);
  const std::string wrong = "caller " + std::to_string(caller);
  EXPECT_EQ(nonlin_set_isa(wrong.c_str()), NONLIN_ERROR_VALUE);
  EXPECT_NE(std::string(nonlin_last_error()).find(wrong), std::string::npos);
}

TEST(Callers, EachGetsWhatItWouldAlone) {
  const auto turn_of = [](int caller, int step) { return (step + caller / 2 * 17) % kTurns; };
  std::vector found(kCallers, std::vector<Workload::Results>(kTurns));
  std::latch start(kCallers);
  std::vector<std::thread> callers;
  callers.reserve(kCallers);
  for (int caller = 0; caller < kCallers; ++caller) {
    callers.emplace_back([&, caller] {
      std::array workloads = {Workload(Workload::kTable), Workload(Workload::kSum),
                              Workload(Workload::kRow)};
      start.arrive_and_wait();
      for (int step = 0; step < kTurns; ++step) {
        const int turn = turn_of(caller, step);
        Workload& workload = workloads[kind_at(turn)];
        EXPECT_EQ(workload.run(0, alpha_at(turn)), NONLIN_OK) << nonlin_last_error();
        found[caller][turn] = workload.results();
        change_settings(caller, step);
      }
    });
  }
  for (std::thread& caller : callers) caller.join();

  for (int turn = 0; turn < kTurns; ++turn) {
    Workload alone(kind_at(turn));
    ASSERT_EQ(alone.run(1, alpha_at(turn)), NONLIN_OK);
    for (const auto& results : found)
      EXPECT_TRUE(results[turn] == alone.results()) << "turn " << turn;
  }
}

}  // namespace
}  // namespace proof
