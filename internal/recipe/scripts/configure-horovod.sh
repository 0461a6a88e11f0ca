#!/bin/bash
# Configures Horovod for one framework in /build/cmake, and writes its preprocessed sources to /out.
set -euo pipefail

python=/opt/stack/bin/python

# The framework is imported to find its headers, so its libraries must load.
/sbin/ldconfig

jobs=1
# shellcheck source=/dev/null
source /recipe/compiler.sh
tools=/opt/build-tools/bin
# The recorded switches let the CPU flags be measured from the library.
export CXXFLAGS="-frecord-gcc-switches -DOMPI_SKIP_MPICXX= -DMPICH_SKIP_MPICXX"
export LDFLAGS=-Wl,--as-needed
if [[ -v STACKBUILD_DEBUG ]]; then
  CXXFLAGS+=" -g"
else
  LDFLAGS+=" -s"
fi
if [[ -v DRIVER_STUBS ]]; then
  export LD_LIBRARY_PATH=$DRIVER_STUBS${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
fi

options=(
  -G Ninja
  -DCMAKE_MAKE_PROGRAM="$tools/ninja"
  -DCMAKE_BUILD_TYPE=Release
  -DCMAKE_LIBRARY_OUTPUT_DIRECTORY_RELEASE=/build/lib
  -DCMAKE_MODULE_PATH=/recipe/cmake
  -DCMAKE_PROJECT_horovod_INCLUDE=/recipe/cmake/unity.cmake
  -DCMAKE_SKIP_RPATH=ON
  -DCMAKE_SUPPRESS_REGENERATION=ON
  -DCCACHE_PROGRAM=
  -DPYTHON_EXECUTABLE=/tmp/python
)
if [[ -v HOROVOD_CUDA_HOME ]]; then
  # Horovod passes its own architectures; CMake must not add a default one.
  options+=(-DCMAKE_CUDA_ARCHITECTURES=OFF -DCMAKE_POLICY_DEFAULT_CMP0104=NEW -DCUDAToolkit_ROOT="$HOROVOD_CUDA_HOME")
  # nvcc's own CUDA runtime need not be the image's. Before 0.28, Horovod would link it dynamically.
  options+=(-DCMAKE_CUDA_RUNTIME_LIBRARY=Static)
  # Horovod and PyTorch both take the first nvcc on the PATH.
  export CUDA_HOME=$HOROVOD_CUDA_HOME PATH=$HOROVOD_CUDA_HOME/bin:$PATH
else
  # A toolchain image may have an nvcc, which would turn CUDA on.
  options+=(-DCMAKE_CUDA_COMPILER=NOTFOUND -DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON)
fi
if [[ -v HOROVOD_NCCL_HOME ]]; then
  # NVIDIA's wheel has no libnccl.so for CMake to find.
  options+=(-DNCCL_INCLUDE_DIR="$HOROVOD_NCCL_HOME/include" -DNCCL_LIBRARY="$HOROVOD_NCCL_HOME/lib/libnccl.so.2")
fi

cd /build/horovod
"$python" /recipe/apply_fixes.py /recipe/fixes.json
install /recipe/one-interpreter.sh /tmp/python
"$python" /recipe/one_interpreter.py /tmp/pipes "$tools/cmake" -S . -B /build/cmake -Wno-dev "${options[@]}"
rm -r /tmp/pipes /tmp/python

cd /build/cmake
"$python" /recipe/preprocess.py "$FRAMEWORK" "$jobs"
