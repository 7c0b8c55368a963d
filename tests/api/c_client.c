/* The header is valid C99, and a C program can read the schema, run an op and get an error. */
#include <stdio.h>
#include <string.h>

#include "nonlin/nonlin.h"

static int failures = 0;

static void expect(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "failed: %s\n", what);
  ++failures;
}
#define EXPECT(condition) expect(condition, #condition)

int main(void) {
  float x[] = {1, .5F, .3F, .6F};
  float y[] = {9, 9, 9, 9};
  int64_t shape[] = {2, 2};
  int64_t transposed[] = {1, 2};
  const DLTensor input = {x, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, transposed, 0};
  const DLTensor output = {y, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0};
  const DLTensor* inputs[] = {&input};
  const DLTensor* outputs[] = {&output};
  double lambd = 0.3;

  nonlin_call call = NONLIN_CALL_INIT;
  call.op = nonlin_find_op("hardshrink");
  if (call.op == NULL) return 1;
  EXPECT(call.op->num_params == 1 && strcmp(call.op->params[0].name, "lambd") == 0);
  EXPECT(call.op->params[0].default_value == 0.5);
  EXPECT(nonlin_find_op("no_such_op") == NULL);

  call.inputs = inputs;
  call.num_inputs = 1;
  call.outputs = outputs;
  call.num_outputs = 1;
  EXPECT(nonlin_run(&call) == NONLIN_OK);
  EXPECT(y[0] == 1 && y[1] == 0 && y[2] == 0 && y[3] == .6F);

  call.params = &lambd;
  call.num_params = 1;
  EXPECT(nonlin_run(&call) == NONLIN_OK);
  EXPECT(y[0] == 1 && y[1] == 0 && y[2] == .5F && y[3] == .6F);

  call.op = nonlin_find_op("softshrink");
  lambd = -1;
  EXPECT(nonlin_run(&call) == NONLIN_ERROR_VALUE);
  EXPECT(strstr(nonlin_last_error(), "lambd") != NULL);
  EXPECT(y[0] == 1);
  return failures;
}
