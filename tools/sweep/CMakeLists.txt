add_executable(nonlin_sweep float32.cpp main.cpp measure.cpp options.cpp piece.cpp)
target_include_directories(nonlin_sweep PRIVATE ..)
target_link_libraries(nonlin_sweep PRIVATE nonlin_harness nlohmann_json::nlohmann_json)
set_target_properties(nonlin_sweep PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# These loops see every float32 input, and must vectorise.
set_source_files_properties(float32.cpp piece.cpp PROPERTIES
  COMPILE_OPTIONS "-O3;-ffp-contract=fast;-fno-trapping-math")
set_source_files_properties(main.cpp options.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_test(NAME sweep COMMAND nonlin_sweep --op elu,softshrink --dtype float32 --quick)
