cmake_minimum_required(VERSION 4.4)
project(penstock VERSION 0.1.0 DESCRIPTION "An HTTP rate-limiting reverse proxy" LANGUAGES CXX)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "Penstock needs GCC 16 or later; ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}")
endif()

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF) # There are none, and the scan would preprocess every file twice.
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

option(PENSTOCK_TESTS "Build the unit tests" OFF)

include(cmake/Dependencies.cmake)
include(cmake/Rooms.cmake)

# A room links only rooms listed before it.
foreach(room base limit policy net config telemetry http redis store control proxy admin replay cli)
  include(src/${room}/room.cmake)
endforeach()

if(PENSTOCK_TESTS)
  include(tests/fuzz/targets.cmake)
endif()
include(cmake/Packaging.cmake)
