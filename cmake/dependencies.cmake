# Finds the headers of DLPack and Highway: the system's, else those of a pinned release.

set(NONLIN_DLPACK_URL "https://github.com/dmlc/dlpack/archive/refs/tags/v1.1.tar.gz"
    CACHE STRING "Where to fetch DLPack from if the system has none")
set(NONLIN_HIGHWAY_URL "https://github.com/google/highway/archive/refs/tags/1.2.0.tar.gz"
    CACHE STRING "Where to fetch Highway from if the system has none")

# Sets the cache variable `result` to the folder that holds `header`, or leaves it NOTFOUND.
# FetchContent will not do: a failed download must not end the configuration.
function(nonlin_find_headers result header url)
  find_path(${result} ${header})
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
  file(ARCHIVE_EXTRACT INPUT ${folder}.tar.gz DESTINATION ${folder})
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

if(NOT NONLIN_ISAS STREQUAL "portable")
  nonlin_find_headers(NONLIN_HIGHWAY_INCLUDE_DIR hwy/highway.h ${NONLIN_HIGHWAY_URL})
  if(NOT NONLIN_HIGHWAY_INCLUDE_DIR)
    message(WARNING "Without Highway only the slow portable path is built. Install it (Debian: "
                    "libhwy-dev; conda-forge: libhwy), or set NONLIN_HIGHWAY_INCLUDE_DIR.")
  endif()
endif()

find_package(Threads REQUIRED)
