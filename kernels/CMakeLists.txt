cmake_minimum_required(VERSION 3.18)
project(sparkdl_kernels LANGUAGES CXX)

option(SPARKDL_EMULATE_AVX512 "Also build the 16-lane kernels without AVX-512, for tests" OFF)
option(SPARKDL_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
set(SPARKDL_MAIN "" CACHE FILEPATH "Link the kernels to this main program instead of to Python")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

if(SPARKDL_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -O1 -g1)
  add_link_options(-fsanitize=address,undefined)
endif()

file(GLOB RUNTIME CONFIGURE_DEPENDS runtime/*.cpp)
file(GLOB OPERATORS CONFIGURE_DEPENDS operators/*.cpp)
file(GLOB PARTS CONFIGURE_DEPENDS convolution/*.cpp vector/*.cpp)

if(SPARKDL_MAIN)
  add_executable(_kernels "${SPARKDL_MAIN}" ${RUNTIME})
else()
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  add_custom_command(
    OUTPUT _kernels.cpp
    COMMAND Python::Interpreter -m cython --cplus --module-name sparkdl._kernels
            "${PROJECT_SOURCE_DIR}/_kernels.pyx" -o _kernels.cpp
    DEPENDS _kernels.pyx
    VERBATIM)
  python_add_library(_kernels MODULE WITH_SOABI _kernels.cpp ${RUNTIME})
endif()

find_package(Threads REQUIRED)
target_include_directories(_kernels PRIVATE . "${PROJECT_BINARY_DIR}")
target_link_libraries(_kernels PRIVATE Threads::Threads)

# GCC 12's if-conversion turns `flag ? a + b : a` on eight-lane vectors into a masked addition whose
# mask is the flag itself, which adds in the first lane only.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  add_compile_options(-fno-tree-loop-if-convert)
endif()

# Otherwise a short loop's speed changes by up to a tenth with where the linker happens to put it.
add_compile_options(-falign-loops=64)

# Compiles the operators and their parts into the namespace `name`, with the flags that follow.
# operators/NAME.cpp must define the table NAME_kernels.
macro(add_instruction_set name vector_bytes registers)
  add_library(${name} OBJECT ${PARTS} ${OPERATORS})
  target_include_directories(${name} PRIVATE .)
  target_compile_definitions(${name} PRIVATE
    SPARKDL_ISA=${name} SPARKDL_VECTOR_BYTES=${vector_bytes} SPARKDL_REGISTERS=${registers})
  target_compile_options(${name} PRIVATE
    -Wall -Wextra -Wno-psabi -ffp-contract=fast -fno-math-errno ${ARGN})
  target_sources(_kernels PRIVATE $<TARGET_OBJECTS:${name}>)
  foreach(source ${OPERATORS})
    get_filename_component(family ${source} NAME_WE)
    string(APPEND DECLARATIONS "namespace ${name} { extern const Entry ${family}_kernels[]; }\n")
    string(APPEND FAMILIES "    {\"${name}\", ${name}::${family}_kernels},\n")
  endforeach()
endmacro()

# Best first.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_instruction_set(avx512 64 32 -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma)
  add_instruction_set(avx2 32 16 -mavx2 -mfma)
  add_instruction_set(baseline 16 16)
else()
  add_instruction_set(baseline 16 32)
endif()
if(SPARKDL_EMULATE_AVX512)
  add_instruction_set(emulated512 64 32 -O1)
endif()

configure_file(runtime/catalogue.h.in catalogue.h @ONLY)
install(TARGETS _kernels DESTINATION sparkdl)
