"""The C and C++ dependencies, gathered into a folder for a machine that cannot install them."""

import os
import shutil
import subprocess
from pathlib import Path

_HEADERS = ("dlpack", "hwy", "nlohmann", "gtest", "mpfr.h", "gmp.h")
_LIBRARIES = ("libgtest.a", "libgtest_main.a", "libmpfr.a", "libgmp.a")

# The system's own package files name the system's folders.
_PACKAGE_FILES = {
    "GTestConfig.cmake": """
if(NOT TARGET GTest::gtest)
  find_package(Threads REQUIRED)
  foreach(name gtest gtest_main)
    add_library(GTest::${name} STATIC IMPORTED)
    set_target_properties(GTest::${name} PROPERTIES
      IMPORTED_LOCATION ${CMAKE_CURRENT_LIST_DIR}/lib/lib${name}.a
      INTERFACE_INCLUDE_DIRECTORIES ${CMAKE_CURRENT_LIST_DIR}/include)
  endforeach()
  target_link_libraries(GTest::gtest INTERFACE Threads::Threads)
  target_link_libraries(GTest::gtest_main INTERFACE GTest::gtest)
endif()
""",
    "nlohmann_jsonConfig.cmake": """
if(NOT TARGET nlohmann_json::nlohmann_json)
  add_library(nlohmann_json::nlohmann_json INTERFACE IMPORTED)
  target_include_directories(nlohmann_json::nlohmann_json
    INTERFACE ${CMAKE_CURRENT_LIST_DIR}/include)
endif()
""",
    "nlohmann_jsonConfigVersion.cmake": "set(PACKAGE_VERSION_COMPATIBLE TRUE)\n",
}


def _ask_compiler(*options: str) -> str:
    command = [os.environ.get("CXX", "c++"), *options]
    done = subprocess.run(command, input="", capture_output=True, text=True, check=True)
    return done.stdout + done.stderr


def _sources() -> dict[str, Path]:
    """By its place in the pack, each file or folder that the compiler would use."""
    listing = _ask_compiler("-E", "-v", "-xc++", "-").rpartition("search starts here:")[2]
    folders = [Path(line.strip()) for line in listing.splitlines() if line.startswith(" /")]
    sources = {}
    for name in _HEADERS:
        found = (folder / name for folder in folders if (folder / name).exists())
        sources[f"include/{name}"] = next(found, Path(name))
    for name in _LIBRARIES:
        sources[f"lib/{name}"] = Path(_ask_compiler(f"-print-file-name={name}").strip())
    if missing := [str(path) for path in sources.values() if not path.is_absolute()]:
        raise SystemExit(f"The compiler finds no {', '.join(missing)}; ./tools/test installs them.")
    return sources


def gather(folder: Path) -> int:
    """Fills the folder afresh, and gives its size in bytes."""
    sources = _sources()
    shutil.rmtree(folder, ignore_errors=True)
    for place, source in sources.items():
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            shutil.copytree(source, folder / place)
        else:
            shutil.copy(source, folder / place)
    for name, text in _PACKAGE_FILES.items():
        (folder / name).write_text(text.lstrip())
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def cmake_settings(folder: Path) -> dict[str, object]:
    """What makes the build take every dependency from the pack; nothing if there is none."""
    if not folder.is_dir():
        return {}
    includes = ("NONLIN_DLPACK_INCLUDE_DIR", "NONLIN_HIGHWAY_INCLUDE_DIR", "MPFR_INCLUDE_DIR")
    return {
        **dict.fromkeys(includes, folder / "include"),
        **dict.fromkeys(("GTest_DIR", "nlohmann_json_DIR"), folder),
        "MPFR_LIBRARY": f"{folder}/lib/libmpfr.a;{folder}/lib/libgmp.a",
    }
