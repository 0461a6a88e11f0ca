#!/bin/sh
# Adds what some packages look for only when they see a GPU. Each part runs if its variables are set.
set -eu

# Prints where to write a file of the image, and makes its directory. A base image may have links on the way.
output() {
  target=/out$(readlink -m "$1")
  mkdir -p "${target%/*}"
  echo "$target"
}

# Installs a script with one placeholder filled in.
install_script() {
  target=$(output "$2")
  sed "s|@VALUE@|$3|" "/recipe/$1" >"$target"
  chmod 755 "$target"
}

link_if_missing() {
  if [ -e "$1" ] && [ ! -e "$2" ]; then
    ln -sf "$1" "$(output "$2")"
  fi
}

# triton links its launchers with -lcuda. An empty library will do, since only its soname is recorded.
if [ -n "${LINKABLE_DRIVER:-}" ]; then
  /opt/stack/bin/gcc -shared -nostdlib -s -Wl,-soname,libcuda.so.1 -x c /dev/null -o "$(output "$LINKABLE_DRIVER")"
  case $DRIVER_SEARCH in
    whereis | ldconfig) install_script "triton-$DRIVER_SEARCH.sh" "/opt/stack/bin/$DRIVER_SEARCH" "$LINKABLE_DRIVER" ;;
  esac
fi

for root in ${XLA_ROOTS:-}; do
  link_if_missing "$LIBDEVICE" "$root/nvvm/libdevice/libdevice.10.bc"
  link_if_missing "$PTXAS" "$root/bin/ptxas"
done

# These are the places in which PyTorch looks for nvcc, in its order.
if [ -n "${NVCC_RELEASE:-}" ]; then
  home=${CUDA_HOME:-${CUDA_PATH:-}}
  if [ -z "$home" ] && ! command -v nvcc >/dev/null; then
    home=/usr/local/cuda
  fi
  if [ -n "$home" ] && [ ! -e "$home/bin/nvcc" ]; then
    install_script version-only-nvcc.sh "$home/bin/nvcc" "$NVCC_RELEASE"
  fi
fi

# Prints the first of some paths that exists, if any.
first_existing() {
  for candidate; do
    if [ -e "$candidate" ]; then
      echo "$candidate"
      return
    fi
  done
}

# The link goes beside libc, where the loader looks whatever a container runtime does to the linker cache.
# It leads to the file that the framework loads, which older releases of PyTorch bundle under a name with a hash.
if [ -n "${CUDART_MAJOR:-}" ]; then
  libc=$(first_existing /usr/lib/*-linux-gnu/libc.so.6 /lib/*-linux-gnu/libc.so.6 /lib64/libc.so.6 /usr/lib/libc.so.6)
  cudart=$(first_existing "$SITE_PACKAGES"/torch/lib/libcudart*.so."$CUDART_MAJOR"* \
    "$SITE_PACKAGES"/nvidia/*/lib/libcudart.so."$CUDART_MAJOR"* /opt/stack/lib/libcudart.so."$CUDART_MAJOR"*)
  if [ -n "$libc" ]; then
    link_if_missing "$cudart" "${libc%/*}/libcudart.so"
  fi
fi
