# Wraps Horovod's module of the same name, to set the string ABI that the planner chose.
include("${PROJECT_SOURCE_DIR}/cmake/Modules/FindPytorch.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/string-abi.cmake")
stackbuild_set_string_abi(Pytorch)

# Horovod links nvcc's CUDA runtime statically, and the shared library of that release may not be in the image.
list(FILTER Pytorch_LIBRARIES EXCLUDE REGEX "cudart")
if(NOT DEFINED ENV{HOROVOD_CUDA_HOME})
  set(Pytorch_CUDA FALSE)
endif()

# Horovod includes all of PyTorch's C++ API, whose modules and optimizers take long to compile, but uses only tensors.
# So the two headers that it names are shadowed by ones with just the tensors and their conversion from Python.
if(Pytorch_VERSION VERSION_GREATER_EQUAL 2.0)
  foreach(header extension.h torch.h)
    file(WRITE "${PROJECT_BINARY_DIR}/tensors-only/torch/${header}"
      "#include <torch/csrc/utils/pybind.h>\n#include <torch/types.h>\n")
  endforeach()
  list(PREPEND Pytorch_INCLUDE_DIRS "${PROJECT_BINARY_DIR}/tensors-only")
endif()
