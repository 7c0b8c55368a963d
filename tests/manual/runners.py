"""Each runner takes a page's blocks of one kind, in order, and an empty folder to work in."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

import nonlin
from pages import BUILD, ROOT, run, setting

_QUICK_JVM = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
_VARIABLES = {
    "PYTHONPATH": str(BUILD / "python"),
    "JAX_PLATFORMS": "cpu",
    "JAX_NUM_CPU_DEVICES": "2",
    "SPARK_LOCAL_IP": "127.0.0.1",
    "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
    "PYSPARK_SUBMIT_ARGS": "--conf spark.ui.enabled=false "
    f"--driver-java-options '{' '.join(_QUICK_JVM)}' pyspark-shell",
}


def _jar():
    if not (BUILD / "nonlin.jar").exists():
        pytest.skip("the build has no JVM bridge")
    return BUILD / "nonlin.jar"


def python(blocks, folder):
    """One process runs all. SQL goes to the page's `spark`, and text must have been printed."""
    lines = []
    for block in blocks:
        if "nonlin.spark" in block.code:
            _jar()
        if block.language != "text":
            code = block.code if block.language == "python" else f"spark.sql({block.code!r}).show()"
            placed = "\n" * (block.line - 1) + code  # So that a traceback shows the page's line.
            lines.append(f"exec(compile({placed!r}, {str(ROOT / block.page)!r}, 'exec'))")
    output = run(sys.executable, "-c", "\n".join(lines), cwd=folder, **_VARIABLES)
    for block in blocks:
        assert block.language != "text" or block.code in output, f"{block} is not in:\n{output}"


def python_on_a_gpu(blocks, folder):
    for block in blocks:
        compile(block.code, str(block), "exec")
    if nonlin.info()["cuda"] in ("not built", "no device"):
        pytest.skip("it needs a GPU")
    python(blocks, folder)


def _hoist(blocks, keyword):
    """The lines that start with the keyword, and each block without them."""
    pattern = re.compile(rf"^{keyword} .*$", re.MULTILINE)
    found = [line for block in blocks for line in pattern.findall(block.code)]
    return "\n".join(found), [pattern.sub("", block.code) for block in blocks]


def _compile(language, text, folder, *options):
    source = folder / f"sample.{language}"
    source.write_text(text, encoding="utf-8")
    variable, standard = ("C", "c99") if language == "c" else ("CXX", "c++20")
    compiler = (setting(f"CMAKE_{variable}_COMPILER"), f"-std={standard}")
    headers = (f"-I{ROOT}/include", "-idirafter", setting("NONLIN_DLPACK_INCLUDE_DIR"))
    run(*compiler, "-Wall", "-Wno-unused", "-Werror", *headers, source, *options, cwd=folder)


def c_or_cpp(blocks, folder):
    """Each block's scope is inside the last one's, so it may use a name or declare it anew."""
    includes, bodies = _hoist(blocks, "#include")
    scopes = "".join(
        f'{{\n#line {block.line} "{block.page}"\n{body}'
        for block, body in zip(blocks, bodies, strict=True)
    )
    text = f"{includes}\nint main(void) {scopes}{'}' * len(blocks)}\n"
    _compile(blocks[0].language, text, folder, f"-L{BUILD}", "-lnonlin", f"-Wl,-rpath,{BUILD}")
    run("sh", "-c", "./a.out 2> errors", cwd=folder)
    assert not (folder / "errors").read_text(encoding="utf-8")


def c_on_a_gpu(blocks, folder):
    """These are whole functions, which are only compiled."""
    nvcc = shutil.which("nvcc")
    if nvcc is None:
        pytest.skip("it needs CUDA's headers")
    headers = Path(nvcc).resolve().parents[1] / "include"
    _compile("c", "".join(block.code for block in blocks), folder, "-c", "-isystem", headers)


def java(blocks, folder):
    imports, bodies = _hoist(blocks, "import")
    main = f"public static void main(String[] args) {{\n{''.join(bodies)}}}"
    (folder / "Sample.java").write_text(f"{imports}\nclass Sample {{ {main} }}", encoding="utf-8")
    run("java", *_QUICK_JVM, "-cp", _jar(), "Sample.java", cwd=folder)


def scala(blocks, folder):
    """With the compiler that comes with Spark."""
    jar = _jar()
    import pyspark

    body = "".join(block.code for block in blocks)
    (folder / "Sample.scala").write_text(f"object Sample extends App {{\n{body}}}", "utf-8")
    compiler = Path(pyspark.__file__).parent.glob("jars/scala-*.jar")
    jvm = ("java", *_QUICK_JVM, "-cp", os.pathsep.join(map(str, [jar, folder, *compiler])))
    run(*jvm, "scala.tools.nsc.Main", "-usejavacp", "Sample.scala", cwd=folder)
    run(*jvm, "Sample", cwd=folder)


def cmake(blocks, folder):
    """Each block links `app`. nonlin's source tree is configured, but not built again."""
    run("cmake", "--install", BUILD, "--prefix", folder / "prefix", cwd=folder)
    for block in blocks:
        project = folder / str(block.line)
        project.mkdir()
        (project / "nonlin").symlink_to(ROOT)
        shutil.copy(ROOT / "examples/elu.c", project)
        head = "cmake_minimum_required(VERSION 3.25)\nproject(app C)\nadd_executable(app elu.c)\n"
        (project / "CMakeLists.txt").write_text(head + block.code, encoding="utf-8")
        settings = (f"-DCMAKE_PREFIX_PATH={folder}/prefix", "-DNONLIN_CUDA=OFF")
        run("cmake", "-G", "Ninja", "-B", "build", *settings, cwd=project)
        if "add_subdirectory" in block.code:
            run("ninja", "-C", "build", "CMakeFiles/app.dir/elu.c.o", cwd=project)
        else:
            run("ninja", "-C", "build", cwd=project)
            run(project / "build/app", cwd=project)


def excerpt(blocks, _):
    """Each is a part of the file that its note names, which is built and run as usual."""
    for block in blocks:
        source = (ROOT / block.note.removeprefix("from ")).read_text(encoding="utf-8")
        assert " ".join(block.code.split()) in " ".join(source.split()), block


def new_op(blocks, folder):
    """Adds the op to a copy of the tree, and runs the engine's tests of it."""
    for name in ("bindings", "cmake", "include", "src", "tests", "tools"):
        shutil.copytree(ROOT / name, folder / name)
    shutil.copy(ROOT / "CMakeLists.txt", folder)
    formulas, definition = (block.code for block in blocks)
    op = re.search(r'\.name = "(\w+)"', formulas)[1]
    (folder / f"src/ops/{op}.h").write_text(formulas, encoding="utf-8")
    oracle = folder / "tests/oracle/definitions.cpp"
    text = oracle.read_text(encoding="utf-8")
    at = text.index('{.name = "')
    oracle.write_text(text[:at] + definition + text[at:], encoding="utf-8")

    # With the same relative paths as the real build, ccache has all but the op.
    build = BUILD.relative_to(ROOT) if BUILD.is_relative_to(ROOT) else "build"
    absent = (f"-DNONLIN_{part}=OFF" for part in ("CUDA", "JVM", "ONNXRUNTIME", "BUILD_EXAMPLES"))
    narrow = (f"-DNONLIN_OPS={op}", "-DNONLIN_ISAS=portable", "-DNONLIN_BUILD_TESTS=ON")
    cache = {"CCACHE_BASEDIR": str(folder)}
    run("cmake", "-G", "Ninja", "-B", build, *narrow, *absent, cwd=folder, **cache)
    run("cmake", "--build", build, "--target", "nonlin_engine_test", cwd=folder, **cache)
    tests = (folder / build / "tests/engine/nonlin_engine_test", f"--gtest_filter=*/{op}_*")
    assert re.search(r"PASSED  \] [1-9]", run(*tests, cwd=folder, NONLIN_TEST_THINNING="16"))
