// Prints the instruction set, then a digest of every op's results on fixed inputs. It needs nothing
// but the library, so it can be cross-compiled, and builds for other processors compared.
#include <nonlin/nonlin.h>

#include <array>
#include <bit>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <vector>

namespace {

struct Format {
  DLDataType dtype;
  int mantissa_bits;

  [[nodiscard]] size_t size() const { return dtype.bits / 8; }
  [[nodiscard]] uint64_t sign() const { return uint64_t{1} << (dtype.bits - 1); }
  [[nodiscard]] uint64_t infinity() const { return (sign() - 1) >> mantissa_bits << mantissa_bits; }
  [[nodiscard]] bool is_nan(uint64_t bits) const { return (bits & (sign() - 1)) > infinity(); }

  // From 1/32 to 8 in magnitude.
  [[nodiscard]] uint64_t moderate(uint64_t noise) const {
    const uint64_t exponent = (infinity() >> mantissa_bits) / 2 + 2 - (noise >> 56) % 8;
    return (noise & ~infinity()) | exponent << mantissa_bits;
  }
};

constexpr std::array<Format, 4> kFormats = {{{{kDLFloat, 64, 1}, 52},
                                             {{kDLFloat, 32, 1}, 23},
                                             {{kDLFloat, 16, 1}, 10},
                                             {{kDLBfloat, 16, 1}, 7}}};

struct Case {
  int64_t rows;
  bool transposed;  // The first input.
  int choice;
};

// The last is long enough to use 16-bit tables.
constexpr int64_t kColumns = 138;
constexpr std::array<Case, 3> kCases = {{{37, false, 0}, {37, true, 1}, {1000, false, 0}}};

std::vector<double> params_of(const nonlin_op& op, int choice) {
  std::vector<double> values;
  for (size_t i = 0; i < op.num_params; ++i) {
    const nonlin_param& param = op.params[i];
    values.push_back(param.kind == NONLIN_PARAM_CHOICE ? choice
                     : param.required != 0             ? 0.7
                                                       : param.default_value);
  }
  return values;
}

uint64_t digest(const nonlin_op& op, int pass, int order, const Format& format, const Case& setup) {
  const nonlin_signature& signature = *op.passes[pass];
  const size_t inputs = signature.num_inputs;
  const size_t count = inputs + signature.num_outputs;
  std::array<int64_t, 2> whole = {setup.rows, kColumns};
  std::array<int64_t, 2> half = {setup.rows, kColumns / 2};
  std::array<int64_t, 2> by_columns = {1, setup.rows};
  const bool channels_first = op.num_params > 0 && op.params[0].default_value == 0;  // Its `dim`.
  // One NaN would spoil a whole sum.
  const bool any_bits = op.family == NONLIN_POINTWISE || op.family == NONLIN_GATED;

  std::mt19937_64 random(1);
  std::vector<std::vector<char>> buffers(count,
                                         std::vector<char>(setup.rows * kColumns * format.size()));
  std::vector<DLTensor> tensors(count);
  std::vector<const DLTensor*> pointers;
  for (size_t i = 0; i < count; ++i) {
    for (size_t at = 0; i < inputs && at < buffers[i].size(); at += format.size()) {
      const uint64_t bits = any_bits && at % 3 == 0 ? random() : format.moderate(random());
      std::memcpy(&buffers[i][at], &bits, format.size());
    }
    const int role = (i < inputs ? signature.inputs[i] : signature.outputs[i - inputs]).role;
    const bool weight = role == NONLIN_ROLE_WEIGHT;
    tensors[i] = {buffers[i].data(),
                  {kDLCPU, 0},
                  weight || role == NONLIN_ROLE_ROW ? 1 : 2,
                  format.dtype,
                  weight                     ? &whole[channels_first ? 0 : 1]
                  : role == NONLIN_ROLE_HALF ? half.data()
                                             : whole.data(),
                  setup.transposed && i == 0 ? by_columns.data() : nullptr,
                  0};
    if (signature.dtype_rules[i] == NONLIN_DTYPE_INDEX) {
      tensors[i].dtype = {kDLInt, 32, 1};
      for (int64_t row = 0; row < setup.rows; ++row) {
        const auto target = static_cast<int32_t>(random() % kColumns);
        std::memcpy(&buffers[i][row * sizeof(target)], &target, sizeof(target));
      }
    }
    pointers.push_back(&tensors[i]);
  }

  const std::vector<double> params = params_of(op, setup.choice);
  nonlin_call call = NONLIN_CALL_INIT;
  call.op = &op;
  call.pass = pass;
  call.order = order;
  call.inputs = pointers.data();
  call.num_inputs = inputs;
  call.outputs = pointers.data() + inputs;
  call.num_outputs = signature.num_outputs;
  call.params = params.data();
  call.num_params = params.size();
  if (nonlin_run(&call) != NONLIN_OK) {
    (void)std::fprintf(stderr, "%s\n", nonlin_last_error());
    std::exit(1);
  }

  uint64_t hash = 0;
  for (size_t i = inputs; i < count; ++i) {
    for (size_t at = 0; at < buffers[i].size(); at += format.size()) {
      uint64_t bits = 0;
      std::memcpy(&bits, &buffers[i][at], format.size());
      hash = std::rotl((hash ^ (format.is_nan(bits) ? 1 : bits)) * 0x9e3779b97f4a7c15, 29);
    }
  }
  return hash;
}

void print_digests(const nonlin_op& op, int pass, const Format& format) {
  for (int order = 1; order <= op.passes[pass]->max_order; ++order) {
    for (const Case& setup : kCases) {
      if (setup.rows > 100 && (order > 1 || format.size() > 2)) continue;
      std::printf("%s, pass %d, order %d, %d mantissa bits, %" PRId64 " rows, choice %d: %" PRIx64
                  "\n",
                  op.name, pass, order, format.mantissa_bits, setup.rows, setup.choice,
                  digest(op, pass, order, format, setup));
    }
  }
}

}  // namespace

// The arguments name the ops.
int main(int argc, char** argv) {
  std::puts(nonlin_info("isa"));
  for (int i = 1; i < argc; ++i) {
    const nonlin_op* op = nonlin_find_op(argv[i]);
    if (op == nullptr) return 1;
    for (int pass = 0; pass < NONLIN_PASS_COUNT; ++pass) {
      if (op->passes[pass] == nullptr) continue;
      for (const Format& format : kFormats) print_digests(*op, pass, format);
    }
  }
}
