"""Each check of tools/check_ptx.py can fail."""

import runpy
from pathlib import Path

import pytest

import instruction_budget
import instruction_count
from instruction_count import Hot

TOOL = runpy.run_path(str(Path(__file__).parents[3] / "tools" / "check_ptx.py"))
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
    "name",
    ["7MapBodyINS_8BackwardIfLi2EEELi2ELi{}EEEEEvT_", "7RowBodyINS_5ValueIfLi2EEEELi{}ELj0ESt1"],
)
@pytest.mark.parametrize(("opcode", "sizes"), [("rcp", [2, 4]), ("ex2", [2]), ("lg2", [])])
def test_what_a_kernel_may_approximate_depends_on_its_element_size(name, opcode, sizes):
    lines = (LOAD, STORE, f"{opcode}.approx.ftz.f32 %a, %b;")
    assert [n for n in (2, 4, 8) if not faults(*lines, head=f".entry {name.format(n)}(")] == sizes


def listing(*lines):
    return "\n".join(f"/*{16 * i:04x}*/  {line} ;" for i, line in enumerate(lines))


def test_instructions_are_counted_on_the_dense_path():
    lines = [
        "@P0 EXIT",
        "@P1 BRA 0x40",
        "CALL.REL.NOINC 0x200",
        "BRA 0x50",
        "LDG.E.128 R4, [R2]",
        "@P2 BRA 0x70",  # Past arithmetic, which counts.
        "FFMA R4, R4, R4, R4",
        "@P3 BRA 0x90",  # Past a detour, which does not.
        "IMAD R2, R2, R2, R2",
        "STG.E.128 [R2], R4",
        "@P4 BRA 0x40",
        "EXIT",
    ]
    assert instruction_count.per_element(listing(*lines), Hot("Silu", "Backward", 4, 2, 1)) == 9 / 4


def test_a_transposed_input_is_counted_through_shared_memory_and_past_no_outer_axis():
    sass = listing(
        "@P0 BRA 0x70",
        "SHF.R.U32.HI R1, RZ, R2, R3",
        "@P1 BRA 0x50",
        "SHF.R.U32.HI R1, RZ, R2, R3",
        "@P1 BRA 0x30",
        "LDGSTS.E.BYPASS.128 [R1], [R2]",
        "LDS R4, [R1]",
        "STG.E.128 [R2], R4",
        "EXIT",
    )
    kernels = [Hot("Relu", "Forward", 4, 1, 1, layout) for layout in ("dense", "transposed")]
    assert [4 * instruction_count.per_element(sass, kernel) for kernel in kernels] == [3, 7]


def test_a_sum_is_counted_by_one_round_of_its_loop():
    sass = listing(
        "FMUL R1, R1, R1",
        "DADD R6, R6, R8",
        "STG.E.128 [R2], R4",
        "@P0 BRA 0x10",
        "DADD R6, R6, R8",
        "EXIT",
    )
    kernel = Hot("Prelu", "Backward", 4, 2, 1, "channels", sums=True)
    assert instruction_count.per_element(sass, kernel) == 3 / 4


def weighted(body, formula, op, inputs):
    declared = f"nonlin::TensorsOf<ops::{op}<float> >, std::integer_sequence<int, {inputs}> "
    return f"{body}<passes::WeightedBackward<{formula}, {declared}>, 1, 2>"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "MapBody<passes::Backward<ops::Silu<float>, 1>, 2, 4>",
            [Hot("Silu", "Backward", 4, 2, 1, layout) for layout in ("dense", "transposed")],
        ),
        ("MapBody<passes::Backward<ops::Silu<float>, 2>, 2, 4>", []),
        (
            weighted("SumBody", "ops::Prelu<float>", "Prelu", "0, 1"),
            [Hot("Prelu", "Backward", 2, 2, 1, "channels", sums=True)],
        ),
        (weighted("MapBody", "ops::Prelu<float>", "Prelu", "0, 1"), []),
        (
            weighted(
                "SumBody", "gated::TimesWeight<ops::Reglu<float> >", "WeightedReglu", "0, 1, 2"
            ),
            [Hot("Reglu, weighted", "Backward", 2, 3, 2, "channels", sums=True)],
        ),
    ],
)
def test_hot_kernels_are_known_by_name(name, expected):
    assert list(instruction_count.hot(name)) == expected


@pytest.mark.parametrize(
    ("formula", "count", "marked", "fails"),
    [
        ("Silu", 31, False, False),
        ("Silu", 31.1, True, True),
        ("Silu", float("nan"), False, True),
        ("Sine", 44, True, False),
    ],
)
def test_a_kernel_over_budget_is_marked_and_fails_unless_excused(formula, count, marked, fails):
    counts = {Hot(formula, "Forward", 2, 1, 1): count}
    assert list(instruction_budget.table(counts))[-1].endswith("!") == marked
    assert bool(list(instruction_budget.faults(counts))) == fails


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
