# The tests spend their time in the harness and the engine, so they are compiled for a quick build.
add_library(nonlin_test_support STATIC suite.cpp)
target_compile_options(nonlin_test_support PUBLIC -O0)
target_link_libraries(nonlin_test_support PUBLIC nonlin_harness GTest::gtest)

# Tests that hold on any back end. Another one links these with a main that calls set_backend.
add_library(nonlin_engine_suite OBJECT
  accuracy_test.cpp
  cases_test.cpp
  learned_test.cpp
  log_prob_test.cpp
  overlap_test.cpp
  refusal_test.cpp
  rows_test.cpp
  same_bits_test.cpp
  weighted_gates_test.cpp
  weights_test.cpp
  with_value_test.cpp)
set_source_files_properties(cases_test.cpp PROPERTIES
  COMPILE_DEFINITIONS NONLIN_CASES="${PROJECT_SOURCE_DIR}/tests/data/cases.json")
target_link_libraries(nonlin_engine_suite PUBLIC nonlin_test_support nlohmann_json::nlohmann_json)

function(nonlin_add_engine_test name)
  add_executable(nonlin_${name}_test ${ARGN})
  target_link_libraries(nonlin_${name}_test PRIVATE nonlin_test_support GTest::gtest_main)
  add_test(NAME ${name} COMMAND nonlin_${name}_test --gtest_brief=1)
  if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
    set_tests_properties(${name} PROPERTIES ENVIRONMENT NONLIN_TEST_THINNING=16)
  endif()
endfunction()

nonlin_add_engine_test(engine $<TARGET_OBJECTS:nonlin_engine_suite> inference_test.cpp)
nonlin_add_engine_test(define define_test.cpp)
nonlin_add_engine_test(tables cpu_tables_test.cpp)
# The modes come first, while 16-bit ops still compute their results and have no tables.
nonlin_add_engine_test(cpu cpu_modes_test.cpp cpu_threads_test.cpp cpu_log_prob_test.cpp)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  nonlin_add_engine_test(process cpu_process_test.cpp)
endif()

nonlin_add_engine_test(elementary elementary_test.cpp)
target_include_directories(nonlin_elementary_test PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(nonlin_elementary_test PRIVATE -ffp-contract=off)
