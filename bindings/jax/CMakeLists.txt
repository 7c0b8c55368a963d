# The XLA FFI handlers that nonlin.jax loads. They need jaxlib's headers, and link to nothing of it.

set(NONLIN_JAX AUTO CACHE STRING "Build nonlin.jax's handlers: ON, OFF, or AUTO for where jaxlib is found")
if(NOT NONLIN_JAX)
  return()
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
# The folder that jax.ffi.include_dir() gives, but without a need for jax itself.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import jaxlib; print(jaxlib.__path__[0])"
  OUTPUT_VARIABLE jaxlib OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT EXISTS "${jaxlib}/include/xla/ffi/api/ffi.h")
  if(NOT NONLIN_JAX STREQUAL "AUTO")
    message(FATAL_ERROR "NONLIN_JAX is on, but ${Python_EXECUTABLE} has no jaxlib: pip install jax")
  endif()
  message(STATUS "nonlin: without JAX")
  return()
endif()

add_library(nonlin_jax MODULE handlers.cpp)
target_include_directories(nonlin_jax SYSTEM PRIVATE ${jaxlib}/include)
target_link_libraries(nonlin_jax PRIVATE nonlin::nonlin Threads::Threads)
set_target_properties(nonlin_jax PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/nonlin
  INSTALL_RPATH $ORIGIN)
add_dependencies(nonlin_python nonlin_jax)

if(SKBUILD)
  install(TARGETS nonlin_jax LIBRARY DESTINATION nonlin COMPONENT python)
endif()
