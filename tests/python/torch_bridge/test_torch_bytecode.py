"""Hooks in bytecode change nothing else. It needs no PyTorch, so that any Python can run it."""

import importlib.util
import io
import random
import sys
import textwrap
import traceback
from pathlib import Path
from types import FunctionType

SOURCE = Path(__file__).parents[3] / "bindings/python/nonlin/torch/_patch/bytecode.py"
spec = importlib.util.spec_from_file_location("bytecode", SOURCE)
bytecode = sys.modules["bytecode"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(bytecode)

STATEMENTS = [
    "x = (m.f(x) * math.floor(y)) % 97",
    "y = abs(x * g(y, b=2)) % 13",
    "h = m.f(x)\nu = g(y)\nx = h * u % 89",
    "x, y = y, x",
    "x = m.f(x if y % 2 else y) * (g(x) or 3) % 83",
    "if x % 3:\n{0}\nelse:\n{1}",
    "for _ in range(2):\n{0}",
    "with io.StringIO():\n{0}",
    "try:\n{0}\n    x //= y % 2\nexcept ZeroDivisionError:\n{1}",
    "x = sum([m.f(i) * y for i in range(3)]) % 79",
    "x //= x % 11",
    "k = g\nx = k(x, b=1 if y % 2 else 2, **dict()) * TABLE[0](y) % 73",
]


def statements(rng, depth):
    chosen = rng.choices([s for s in STATEMENTS if depth or "{0}" not in s], k=rng.randint(1, 6))
    return "\n".join(
        s.format(*(textwrap.indent(statements(rng, depth - 1), "    ") for _ in "ab"))
        if "{0}" in s
        else s
        for s in chosen
    )


class Owner:
    def f(self, x):
        return x + 5


def define(body):
    scope = {"g": lambda a, b=1: a + b, "io": io, "TABLE": [abs]}
    exec("import math\ndef f(m, x, y):\n" + textwrap.indent(body, "    "), scope)
    return scope["f"]


def outcome(function):
    try:
        return function(Owner(), 7, 4)
    except ZeroDivisionError as error:
        return traceback.extract_tb(error.__traceback__)[1].lineno


def test_random_functions_give_the_same_result_or_fail_on_the_same_line():
    seen = []
    for seed in range(150):
        function = define(statements(random.Random(seed), 2) + "\nreturn x, y")
        flow = bytecode.Flow(function.__code__)
        hooks = {i: lambda callee: seen.append("load") or callee for i, _ in flow.callee_loads}
        for each in flow.operations:
            if each.callee is None:
                hooks[each.index] = lambda pair: seen.append("product") or pair[0] * pair[1]
            elif each.callee.opname in bytecode.SUBSCRIPTS:
                hooks[each.callee.index] = lambda callee: seen.append("entry") or callee
            elif each.callee.path[:1] in (("global",), ("argument",)):
                hooks[each.callee.index] = lambda callee: seen.append("call") or callee
        hooked = FunctionType(bytecode.with_hooks(function.__code__, hooks), function.__globals__)
        assert [outcome(hooked) for _ in range(20)] == [outcome(function)] * 20, seed
    assert min(seen.count("product"), seen.count("call")) > 5000
    assert min(seen.count("load"), seen.count("entry")) > 1000


def test_which_results_reach_only_their_product():
    expected = {
        "return m.f(x) * g(y)": True,
        "return g(y) * m.f(x)": True,
        "h = m.f(x)\nu = g(y)\nreturn u * h": True,
        "x = m.f(x)\nx = x * y\nreturn x": True,
        "h = m.f(x)\nreturn h * y + h": False,
        "h = k = m.f(x)\nreturn h * y, k": False,
        "return (h := m.f(x)) * y, h": False,
        "h = m.f(x)\ng(y)\nreturn h * y": False,
        "h = m.f(x)\nreturn h * y, locals()": False,
        "h = m.f(x)\nreturn h * y, lambda: h": False,
        "h = m.f(x)\nif y:\n    h = h * y\nreturn h": False,
        "h = m.f(x)\nu = h * y\nif y:\n    h = u\nreturn h": False,
        "for _ in x:\n    y = g(h)\n    h = m.f(x)\n    u = h * y": False,
        "try:\n    h = m.f(x)\n    h = h * g(y)\nexcept E:\n    pass\nreturn h": False,
    }
    for body, is_only in expected.items():
        flow = bytecode.Flow(define(body).__code__)
        (call,) = [e for e in flow.operations if e.callee and e.callee.path == ("argument", 0, "f")]
        products = [each for each in flow.operations if each.callee is None and call in each.args]
        assert any(flow.only_feeds(call, each) for each in products) == is_only, body


if __name__ == "__main__":
    test_random_functions_give_the_same_result_or_fail_on_the_same_line()
    test_which_results_reach_only_their_product()
    print("passed")
