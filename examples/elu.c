/* ELU through the C ABI. */
#include <nonlin/nonlin.h>
#include <stdio.h>

int main(void) {
  float x[] = {-1, 0, 2};
  float y[3];
  int64_t length = 3;
  const DLTensor input = {x, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &length, NULL, 0};
  const DLTensor output = {y, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &length, NULL, 0};
  const double alpha = 2;

  nonlin_call call = NONLIN_CALL_INIT;
  call.op = nonlin_find_op("elu");
  call.inputs = (const DLTensor*[]){&input};
  call.num_inputs = 1;
  call.outputs = (const DLTensor*[]){&output};
  call.num_outputs = 1;
  call.params = &alpha;
  call.num_params = 1;
  if (nonlin_run(&call) != NONLIN_OK) {
    fprintf(stderr, "%s\n", nonlin_last_error());
    return 1;
  }
  for (int i = 0; i < length; ++i) printf("elu(%g) = %g\n", x[i], y[i]);
  return 0;
}
