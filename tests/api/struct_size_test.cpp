// A program and a library of different releases.
#include <gtest/gtest.h>

#include <cstddef>
#include <string>

#include "nonlin/nonlin.h"

namespace {

// A later release's struct.
struct LaterCall {
  nonlin_call call = NONLIN_CALL_INIT;
  int64_t added[2] = {};
};

class StructSize : public testing::Test {
 protected:
  nonlin_status run(size_t size) {
    const auto tensor = [](float* data) {
      return DLTensor{data, {kDLCPU, 0}, 0, {kDLFloat, 32, 1}, nullptr, nullptr, 0};
    };
    float x = 2;
    y = 0;
    const DLTensor tensors[] = {tensor(&x), tensor(&y)};
    const DLTensor* const pointers[] = {&tensors[0], &tensors[1]};
    nonlin_call& call = later.call;
    call.struct_size = size;
    call.op = nonlin_find_op("elu");
    call.inputs = pointers;
    call.outputs = pointers + 1;
    call.num_inputs = call.num_outputs = 1;
    return nonlin_run(&call);
  }

  void expect_refusal(size_t size, const char* cause) {
    EXPECT_EQ(run(size), NONLIN_ERROR_VALUE) << size;
    EXPECT_NE(std::string(nonlin_last_error()).find(cause), std::string::npos)
        << nonlin_last_error();
    EXPECT_EQ(y, 0);
  }

  static constexpr size_t kFirstRelease = offsetof(nonlin_call, workspace_size) + sizeof(size_t);
  LaterCall later;
  float y = 0;
};

TEST_F(StructSize, NothingPastTheFirstReleasesIsRead) {
  std::fill(reinterpret_cast<char*>(&later) + kFirstRelease, reinterpret_cast<char*>(&later + 1),
            -1);
  EXPECT_EQ(run(kFirstRelease), NONLIN_OK);
  EXPECT_EQ(y, 2);
}

TEST_F(StructSize, ALaterOneRunsUnlessItSetsAnUnknownField) {
  EXPECT_EQ(run(sizeof(later)), NONLIN_OK);
  EXPECT_EQ(y, 2);
  for (int64_t& field : later.added) {
    field = INT64_MIN;
    expect_refusal(sizeof(later), "a library as new as the header");
    field = 0;
  }
}

TEST_F(StructSize, OneOfNoReleaseIsRefused) {
  for (const size_t size :
       {size_t{0}, kFirstRelease - 8, sizeof(later) - 1, size_t{1} << 20, SIZE_MAX}) {
    expect_refusal(size, "NONLIN_CALL_INIT");
  }
}

}  // namespace
