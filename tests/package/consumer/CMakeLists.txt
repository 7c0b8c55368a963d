# A user's project, with one source file. test_install.py copies it out of the tree.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES ${LANGUAGE})

find_package(nonlin 0.1 REQUIRED)
add_executable(app ${SOURCE})
target_link_libraries(app PRIVATE nonlin::nonlin)
