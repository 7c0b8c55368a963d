/* A program written for release 0.1. It must pass as it is: fix the library, never this file. */
#include <nonlin/nonlin.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int failures = 0;

static void expect(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "A program written for 0.1 relies on: %s\n", what);
  ++failures;
}
#define EXPECT(condition) expect(condition, #condition)
#define AT(type, field, offset) expect(offsetof(type, field) == (offset), #type "." #field)

static void check_constants(void) {
  EXPECT(NONLIN_OK == 0 && NONLIN_ERROR_VALUE == 1 && NONLIN_ERROR_TYPE == 2);
  EXPECT(NONLIN_ERROR_MEMORY == 3 && NONLIN_ERROR_DEVICE == 4);
  EXPECT(NONLIN_POINTWISE == 0 && NONLIN_WEIGHTED == 1 && NONLIN_GATED == 2 && NONLIN_ROW == 3);
  EXPECT(NONLIN_FORWARD == 0 && NONLIN_BACKWARD == 1 && NONLIN_BACKWARD_FROM_OUTPUT == 2);
  EXPECT(NONLIN_DOUBLE_BACKWARD == 3 && NONLIN_DOUBLE_BACKWARD_FROM_OUTPUT == 4);
  EXPECT(NONLIN_PARAM_REAL == 0 && NONLIN_PARAM_DIM == 1 && NONLIN_PARAM_CHOICE == 2);
  EXPECT(NONLIN_ROLE_DATA == 0 && NONLIN_ROLE_HALF == 1);
  EXPECT(NONLIN_ROLE_WEIGHT == 2 && NONLIN_ROLE_ELEMENT_WEIGHT == 3);
  EXPECT(NONLIN_MAX_RANK >= 32 && NONLIN_PASS_COUNT >= 5);
}

static void check_layouts(void) {
  /* These two come in arrays, so they cannot grow. */
  EXPECT(sizeof(nonlin_param) == 48 && sizeof(nonlin_argument) == 24);
  /* clang-format off */
  AT(nonlin_param, name, 0); AT(nonlin_param, doc, 8); AT(nonlin_param, kind, 16);
  AT(nonlin_param, required, 20); AT(nonlin_param, default_value, 24);
  AT(nonlin_param, choices, 32); AT(nonlin_param, num_choices, 40);

  AT(nonlin_argument, name, 0); AT(nonlin_argument, role, 8); AT(nonlin_argument, optional, 12);
  AT(nonlin_argument, like, 16);

  AT(nonlin_signature, inputs, 0); AT(nonlin_signature, num_inputs, 8);
  AT(nonlin_signature, outputs, 16); AT(nonlin_signature, num_outputs, 24);
  AT(nonlin_signature, max_order, 32);

  AT(nonlin_op, name, 0); AT(nonlin_op, doc, 8); AT(nonlin_op, formula, 16);
  AT(nonlin_op, kinks, 24); AT(nonlin_op, family, 32); AT(nonlin_op, params, 40);
  AT(nonlin_op, num_params, 48); AT(nonlin_op, passes, 56);

  AT(nonlin_call, struct_size, 0); AT(nonlin_call, op, 8); AT(nonlin_call, pass, 16);
  AT(nonlin_call, order, 20); AT(nonlin_call, inputs, 24); AT(nonlin_call, num_inputs, 32);
  AT(nonlin_call, outputs, 40); AT(nonlin_call, num_outputs, 48); AT(nonlin_call, params, 56);
  AT(nonlin_call, num_params, 64); AT(nonlin_call, scale, 72); AT(nonlin_call, accumulate, 80);
  AT(nonlin_call, num_threads, 84); AT(nonlin_call, parallel_for, 88); AT(nonlin_call, pool, 96);
  AT(nonlin_call, stream, 104); AT(nonlin_call, workspace, 112);
  AT(nonlin_call, workspace_size, 120);
  /* clang-format on */
}

static void check_schema(const nonlin_op* prelu) {
  const nonlin_signature* backward = prelu->passes[NONLIN_BACKWARD];
  EXPECT(prelu->family == NONLIN_WEIGHTED && prelu->num_params >= 1);
  EXPECT(prelu->params[0].kind == NONLIN_PARAM_DIM && prelu->params[0].default_value == 1);
  EXPECT(backward->num_inputs == 3 && backward->num_outputs == 2);
  EXPECT(strcmp(backward->inputs[2].name, "weight") == 0);
  EXPECT(backward->outputs[1].role == NONLIN_ROLE_WEIGHT && backward->outputs[1].like == 2);
  size_t index = 0;
  while (nonlin_op_at(index) != NULL && nonlin_op_at(index) != prelu) ++index;
  EXPECT(nonlin_op_at(index) == prelu);
}

static void check_process(void) {
  EXPECT(nonlin_version()[0] != '\0');
  EXPECT(nonlin_set_num_threads(2) == NONLIN_OK && nonlin_num_threads() == 2);
  EXPECT(nonlin_set_isa("portable") == NONLIN_OK && strcmp(nonlin_info("isa"), "portable") == 0);
  EXPECT(nonlin_set_isa(NULL) == NONLIN_OK);
  EXPECT(nonlin_info("isas") != NULL && nonlin_info("cuda") != NULL);
}

/* Right before a page that cannot be read: a later library must stay within struct_size. */
static nonlin_call* call_at_end_of_memory(void) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  char* memory = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED || mprotect(memory + page, page, PROT_NONE) != 0) return NULL;
  const nonlin_call initial = NONLIN_CALL_INIT;
  return memcpy(memory + page - sizeof initial, &initial, sizeof initial);
}

static void check_call(nonlin_call* call) {
  float grad[] = {1, 2, 3, 4};
  float x[] = {-1, 2, 3, -4};
  float weight[] = {.5F, .25F};
  float d_weight[] = {10, 10};
  int64_t shape[] = {2, 2};
  const DLTensor tensors[] = {{grad, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0},
                              {x, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0},
                              {weight, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, shape, NULL, 0},
                              {d_weight, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, shape, NULL, 0}};
  call->pass = NONLIN_BACKWARD;
  call->inputs = (const DLTensor*[]){&tensors[0], &tensors[1], &tensors[2]};
  call->num_inputs = 3;
  call->outputs = (const DLTensor*[]){&tensors[0], &tensors[3]};
  call->num_outputs = 2;
  call->scale = .5;
  call->accumulate = 1;
  size_t bytes = 1;
  EXPECT(nonlin_workspace_size(call, &bytes) == NONLIN_OK && bytes == 0);
  EXPECT(nonlin_run(call) == NONLIN_OK);
  EXPECT(grad[0] == .5F && grad[1] == 2 && grad[2] == 3 && grad[3] == 1);
  EXPECT(d_weight[0] == 9.5F && d_weight[1] == 2);

  const double dim = 7;
  call->params = &dim;
  call->num_params = 1;
  EXPECT(nonlin_run(call) == NONLIN_ERROR_VALUE && strstr(nonlin_last_error(), "dim") != NULL);
  call->num_params = 0;
  call->num_inputs = 2;
  EXPECT(nonlin_run(call) == NONLIN_ERROR_TYPE && d_weight[1] == 2);
}

int main(void) {
  nonlin_call* call = call_at_end_of_memory();
  const nonlin_op* prelu = nonlin_find_op("prelu");
  EXPECT(call != NULL && prelu != NULL);
  if (call == NULL || prelu == NULL) return 1;
  call->op = prelu;
  check_constants();
  check_layouts();
  check_schema(prelu);
  check_process();
  check_call(call);
  return failures != 0;
}
