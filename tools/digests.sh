# Sourced by the scripts that compare another build's bits with those of the dev preset.
# shellcheck shell=bash disable=SC2034
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

NATIVE_DIGEST=${NONLIN_NATIVE_BUILD:-build/dev}/tests/nonlin_digest
ENGINE_ALONE=(-DNONLIN_CUDA=OFF -DNONLIN_JVM=OFF -DNONLIN_ONNXRUNTIME=OFF)

# choose_ops [--all | OP...] sets OPS, and OP_LIST for CMake. The default ones use every driver and
# lane operation.
choose_ops() {
  OPS=("$@")
  (($#)) || OPS=(leaky_relu relu_squared elu gelu softplus prelu swiglu log_softmax)
  [[ ${1:-} != --all ]] || mapfile -t OPS < <(grep '^[a-z]' src/ops/list.txt)
  OP_LIST=$(IFS=';' && echo "${OPS[*]}")
}

# same_bits ISA COMMAND... runs a nonlin_digest, which must use that instruction set.
same_bits() {
  local expected found
  expected=$("$NATIVE_DIGEST" "${OPS[@]}" | tail -n +2)
  found=$("${@:2}" "${OPS[@]}")
  diff <(echo "$1" && echo "$expected") <(echo "$found")
  echo "$1: all $(wc -l <<<"$expected") digests agree"
}
