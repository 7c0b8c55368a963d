# Finds the headers of DLPack and Highway: the system's, else those of a pinned release.

set(NONLIN_DLPACK_URL "https://github.com/dmlc/dlpack/archive/refs/tags/v1.1.tar.gz"
    CACHE STRING "Where to fetch DLPack from if the system has none")
set(NONLIN_HIGHWAY_URL "https://github.com/google/highway/archive/refs/tags/1.2.0.tar.gz"
    CACHE STRING "Where to fetch Highway from if the system has none")

# Sets the cache variable `result` to the folder that holds `header`, or leaves it NOTFOUND.
# Further arguments are for find_path.
# FetchContent will not do: a failed download must not end the configuration.
function(nonlin_find_headers result header url)
  find_path(${result} ${header} ${ARGN})
  if(${result})
    return()
  endif()
  set(folder ${PROJECT_BINARY_DIR}/fetched/${result})
  file(DOWNLOAD ${url} ${folder}.tar.gz STATUS status TLS_VERIFY ON INACTIVITY_TIMEOUT 20)
  list(GET status 0 code)
  if(NOT code EQUAL 0)
    message(STATUS "Could not fetch ${url}: ${status}")
    return()
  endif()
  # A proxy may answer with a page of its own, at which file(ARCHIVE_EXTRACT) would stop CMake.
  file(MAKE_DIRECTORY ${folder})
  execute_process(COMMAND ${CMAKE_COMMAND} -E tar xf ${folder}.tar.gz WORKING_DIRECTORY ${folder}
                  RESULT_VARIABLE code OUTPUT_QUIET ERROR_QUIET)
  if(NOT code EQUAL 0)
    message(STATUS "Could not fetch ${url}: it is not an archive")
    return()
  endif()
  file(GLOB roots ${folder}/*)
  find_path(${result} ${header} PATHS ${roots} PATH_SUFFIXES include NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
endfunction()

nonlin_find_headers(NONLIN_DLPACK_INCLUDE_DIR dlpack/dlpack.h ${NONLIN_DLPACK_URL})
if(NOT NONLIN_DLPACK_INCLUDE_DIR)
  message(FATAL_ERROR "nonlin needs dlpack/dlpack.h. Install it (Debian: libdlpack-dev; conda-forge: "
                      "dlpack), or set NONLIN_DLPACK_INCLUDE_DIR.")
endif()
# It is installed with nonlin's own headers, and may be a link.
file(REAL_PATH ${NONLIN_DLPACK_INCLUDE_DIR}/dlpack/dlpack.h NONLIN_DLPACK_HEADER)

# Turns down a Highway before 1.0, as Ubuntu 22.04 has. Later ones keep their version in base.h.
function(nonlin_is_recent_highway result folder)
  file(STRINGS ${folder}/hwy/highway.h too_old REGEX "^#define HWY_MAJOR 0")
  if(too_old)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

if(NOT NONLIN_ISAS STREQUAL "portable")
  nonlin_find_headers(NONLIN_HIGHWAY_INCLUDE_DIR hwy/highway.h ${NONLIN_HIGHWAY_URL}
                      VALIDATOR nonlin_is_recent_highway)
  if(NOT NONLIN_HIGHWAY_INCLUDE_DIR)
    message(WARNING "Without Highway only the slow portable path is built. Install it (Debian: "
                    "libhwy-dev; conda-forge: libhwy), or set NONLIN_HIGHWAY_INCLUDE_DIR.")
  endif()
endif()

find_package(Threads REQUIRED)
