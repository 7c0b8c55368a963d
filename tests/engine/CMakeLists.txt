# Tests that hold on any back end. They spend their time in the harness and the engine, so they are
# compiled for a quick build.
add_library(nonlin_engine_suite OBJECT
  accuracy_test.cpp
  suite.cpp)
target_compile_options(nonlin_engine_suite PUBLIC -O0)
target_link_libraries(nonlin_engine_suite PUBLIC nonlin_harness GTest::gtest)

add_executable(nonlin_engine_test)
target_link_libraries(nonlin_engine_test PRIVATE nonlin_engine_suite GTest::gtest_main)
add_test(NAME engine COMMAND nonlin_engine_test --gtest_brief=1)
