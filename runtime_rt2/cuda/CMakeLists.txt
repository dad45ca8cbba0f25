# librt2_cuda is built where the CUDA toolkit and cuDNN are found. librt2 loads it on request.
include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
  endif()
  enable_language(CUDA)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)  # CMake learnt it in 3.25.2.
  find_package(CUDAToolkit 13 QUIET)
  find_path(OMKIT_INCLUDE_cudnn cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(OMKIT_LIBRARY_cudnn NAMES cudnn libcudnn.so.9 HINTS ${CUDAToolkit_LIBRARY_DIR})
endif()
if(NOT (TARGET CUDA::cublasLt AND OMKIT_INCLUDE_cudnn AND OMKIT_LIBRARY_cudnn))
  if(NOT OMKIT_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "The CUDA device needs nvcc 13 on PATH, cuBLAS and cuDNN 9.")
  endif()
  return()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc *.cu)
add_library(rt2_cuda MODULE ${sources})
set_target_properties(rt2_cuda PROPERTIES
  CUDA_STANDARD 20
  CUDA_EXTENSIONS OFF
  CUDA_RUNTIME_LIBRARY Static)
# The project's options are those of GCC.
set_target_properties(rt2_cuda PROPERTIES COMPILE_OPTIONS "")
get_directory_property(host_options COMPILE_OPTIONS)
target_compile_options(rt2_cuda PRIVATE
  "$<$<COMPILE_LANGUAGE:CXX>:${host_options}>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-lineinfo>")
target_include_directories(rt2_cuda SYSTEM PRIVATE ${OMKIT_INCLUDE_cudnn})
target_link_libraries(rt2_cuda PRIVATE rt2 CUDA::cublasLt ${OMKIT_LIBRARY_cudnn})
install(TARGETS rt2_cuda DESTINATION lib COMPONENT runtime)
# In a wheel, the last two are where NVIDIA's own wheels put their libraries.
omkit_set_search_path(rt2_cuda lib runtime
  $ORIGIN $ORIGIN/../../nvidia/cu13/lib $ORIGIN/../../nvidia/cudnn/lib)
