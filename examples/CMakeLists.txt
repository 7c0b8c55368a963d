foreach(source elu.c elu.cpp prelu_layer.cpp)
  string(REPLACE "." "_" name "example_${source}")
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE nonlin::nonlin)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

set_tests_properties(example_elu_c example_elu_cpp PROPERTIES PASS_REGULAR_EXPRESSION
                                                              "elu\\(-1\\) = -1.264")
set_tests_properties(example_prelu_layer_cpp PROPERTIES PASS_REGULAR_EXPRESSION "0.100 0.600")
