add_library(penstock_options INTERFACE)
target_include_directories(penstock_options INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_compile_options(penstock_options INTERFACE -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
# hiredis defines this for its users, and the precompiled header fits only if all rooms agree.
target_compile_definitions(penstock_options INTERFACE _FILE_OFFSET_BITS=64)

# penstock_room(NAME LIBRARY...): the library penstock_NAME from src/NAME, and its tests from tests/NAME.
function(penstock_room name)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(penstock_${name} STATIC ${sources})
  target_link_libraries(penstock_${name} PUBLIC penstock_options ${ARGN})
  # Only in a release: clang-tidy cannot read GCC's precompiled headers, and ccache does not cache their users.
  if(CMAKE_BUILD_TYPE STREQUAL Release)
    if(name STREQUAL base)
      target_precompile_headers(penstock_base PRIVATE <algorithm> <chrono> <coroutine> <expected> <functional> <map>
        <memory> <mutex> <ranges> <set> <unordered_map> <variant> <vector> <fmt/format.h>)
    else()
      target_precompile_headers(penstock_${name} REUSE_FROM penstock_base)
    endif()
  endif()

  file(GLOB tests CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${name}/*.cpp)
  if(PENSTOCK_TESTS AND tests)
    add_executable(${name}_test ${tests})
    target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
    target_compile_definitions(${name}_test PRIVATE PENSTOCK_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
    target_link_libraries(${name}_test PRIVATE penstock_${name} GTest::gmock_main)
    gtest_discover_tests(${name}_test TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)
  endif()
endfunction()

# penstock_embed(TARGET SYMBOL FILE): defines `extern const std::string_view penstock::embedded::SYMBOL`
# as the bytes of FILE.
function(penstock_embed target symbol path)
  set(generated ${PROJECT_BINARY_DIR}/embedded/${symbol}.cpp)
  file(CONFIGURE OUTPUT ${generated} @ONLY CONTENT [=[
#include <string_view>
namespace penstock::embedded {
constexpr unsigned char @symbol@_bytes[] = {
#embed "@path@"
};
extern const std::string_view @symbol@(reinterpret_cast<const char*>(@symbol@_bytes), sizeof @symbol@_bytes);
}
// ccache:disable
]=])
  target_sources(${target} PRIVATE ${generated})
endfunction()
