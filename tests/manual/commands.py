"""Shell blocks install and time things, so they are not run: what they name must exist."""

import json
import re
import shlex
import tomllib

from nonlin.__main__ import make_parser
from pages import BUILD, ROOT, run

# Other projects' programs, whose flags are theirs to define.
_FOREIGN = {"c++", "cc", "cd", "export", "git", "java", "micromamba", "mkdir", "source"}
_FOLDERS = ("docs/", "examples/", "tests/", "tools/", ".ci/")


def _text(*paths):
    return "".join(path.read_text(encoding="utf-8") for path in paths)


def _require(words, text, where):
    for word in words:
        assert re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", text), f"{where} has no {word}"


def _flags(arguments):
    return [word.partition("=")[0] for word in arguments if word.startswith("--")]


def _values(option, arguments):
    return [arguments[i + 1] for i, word in enumerate(arguments) if word == option]


def _script(name, arguments):
    """A script's flags are in its own text, or in a package beside it that it imports."""
    path = ROOT / name
    assert path.exists(), f"there is no {name}"
    files = [path] if path.is_file() else list(path.glob("*.py"))
    for package in re.findall(r"^from (\w+)\.", _text(*files), re.MULTILINE):
        files += path.with_name(package).glob("*.py")
    _require(_flags(arguments), _text(*files), name)
    if name == ".ci/run":
        _require([f"step_{step}" for step in arguments], _text(path), name)


def _cmake(arguments):
    presets = json.loads(_text(ROOT / "CMakePresets.json"))["configurePresets"]
    assert set(_values("--preset", arguments)) <= {preset["name"] for preset in presets}
    files = [ROOT / "CMakeLists.txt", *ROOT.glob("cmake/*.cmake")]
    for folder in ("bindings", "src", "tests", "tools"):
        files += ROOT.glob(f"{folder}/**/CMakeLists.txt")
    variables = re.findall(r"(?:-D|cmake\.define\.)(NONLIN_\w+)", " ".join(arguments))
    _require(variables + _values("--target", arguments), _text(*files), "the build")


def _pip(arguments):
    extras = tomllib.loads(_text(ROOT / "pyproject.toml"))["project"]["optional-dependencies"]
    for names in re.findall(r"\[([\w,]+)\]", " ".join(arguments)):
        assert set(names.split(",")) <= extras.keys(), f"there is no extra {names}"
    _cmake(arguments)


def _built(name, arguments):
    preset, _, path = name.removeprefix("build/").partition("/")
    _cmake(["--preset", preset])
    if preset != "dev":  # That build need not be here.
        return _cmake(["--target", path.rpartition("/")[2]])
    assert (BUILD / path).is_file(), f"the build has no {path}"
    if flags := _flags(arguments):
        _require(flags, run(BUILD / path, "--help", cwd=BUILD), name)


def _check(words):
    for word in words:
        path = word.removeprefix("./")
        assert not path.startswith(_FOLDERS) or any(ROOT.glob(path)), f"there is no {path}"
    while words and re.match(r"\w+=", words[0]):
        words = words[1:]
    match words:
        case ["python", "-m", "nonlin", *arguments]:
            try:
                make_parser().parse_args(arguments)
            except SystemExit:
                raise AssertionError(f"python -m nonlin refuses {arguments}") from None
        case ["python", "-m", "pip", *arguments] | ["pip", *arguments]:
            _pip(arguments)
        case ["python", "-m", "pytest", *_]:
            pass
        case ["python", script, *arguments]:
            _script(script, arguments)
        case ["cmake" | "ctest", *arguments]:
            _cmake(arguments)
        case [program, *arguments] if program.startswith("build/"):
            _built(program, arguments)
        case [program, *arguments] if program not in _FOREIGN:
            _script(program.removeprefix("./"), arguments)


def shell(blocks, _):
    for block in blocks:
        for line in block.code.replace("\\\n", " ").splitlines():
            for command in line.split(" && "):
                _check(shlex.split(command, comments=True))
