"""Each check of tools/check_ptx.py can fail."""

import runpy
from pathlib import Path

import pytest

TOOL = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "check_ptx.py"))
LOAD = "ld.global.v4.u32 {%r1, %r2, %r3, %r4}, [%rd1];"
STORE = "st.global.v2.f64 [%rd1], {%fd1, %fd2};"


def faults(*lines, head=".visible .entry kernel_MapBody("):
    return list(TOOL["ptx_faults"]("\n".join([head, ")", "{", *lines, "}"])))


def test_exact_arithmetic_passes():
    exact = ["fma.rn.f32", "mul.rn.f64", "add.rn.f32", "div.rn.f32", "add.s64", "div.u32"]
    assert faults(LOAD, STORE, *(f"{opcode} %a, %b;" for opcode in exact)) == []


@pytest.mark.parametrize(
    ("opcode", "fault"),
    [
        ("ex2.approx.f32", "approximate"),
        ("div.full.f32", "approximate"),
        ("fma.rn.ftz.f32", "flushes"),
        ("mul.f32", "contracted"),
        ("add.f64", "contracted"),
        ("atom.global.add.f32", "atomic"),
        ("red.global.add.noftz.bf16x2", "atomic"),
        ("div.s64", "64-bit division"),
        ("rem.u64", "64-bit division"),
        ("st.local.u32", "local memory"),
    ],
)
def test_a_forbidden_instruction_is_found_in_kernels_and_functions(opcode, fault):
    function = ".func (.param .align 4 .b8 func_retval0[16]) helper("
    for found in (
        faults(LOAD, STORE, f"\t@!%p1 {opcode} \t%a, %b;"),
        faults(f"{opcode} %a, %b;", head=function),
    ):
        assert len(found) == 1
        assert fault in found[0]


@pytest.mark.parametrize(
    ("body", "size", "allowed"), [("Map", 2, True), ("Map", 4, False), ("Row", 2, False)]
)
def test_only_16_bit_elementwise_kernels_may_approximate_a_reciprocal(body, size, allowed):
    head = f".entry _ZN6kernelINS0_7{body}BodyINS_8BackwardIfLi2EEELi{size}EEEEEvT_("
    assert (faults(LOAD, STORE, "rcp.approx.ftz.f32 %a, %b;", head=head) == []) == allowed


def test_a_tile_kernel_needs_wide_loads_and_stores():
    assert faults(STORE, "ld.param.u64 %a, [b];") == []
    assert faults(STORE, "ld.global.f32 %a, [b];") == ["kernel_MapBody has no 16-byte load"]
    assert faults(LOAD, "st.global.v2.f32 [a], %b;") == ["kernel_MapBody has no 16-byte store"]


def test_a_stack_frame_is_found():
    usage = " Function a:\n  REG:32 STACK:0 SHARED:0\n Function b:\n  REG:255 STACK:24 SHARED:0\n"
    assert list(TOOL["stack_faults"](usage)) == ["b spills or has a stack frame: 24 bytes"]


@pytest.mark.parametrize("call", ["cudaMalloc", "cudaStreamSynchronize", "cuMemAlloc_v2"])
def test_a_call_that_allocates_or_waits_is_found(call):
    (fault,) = TOOL["call_faults"](f"  U cudaLaunchKernelExC\n  U {call}\n  U memcpy\n")
    assert call in fault
