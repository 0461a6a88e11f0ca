# Compiles sources in a few large batches, as they share most of their headers and templates.

# Moves those of the variable "sources" whose paths match a pattern into one new file that includes them all.
# The arguments after the pattern are options for compiling that file.
function(stackbuild_batch name pattern)
  set(members ${sources})
  list(FILTER members INCLUDE REGEX "${pattern}")
  list(TRANSFORM members REPLACE ".+" "#include \"\\0\"\n")
  set(batch "${PROJECT_BINARY_DIR}/${name}.cc")
  file(WRITE "${batch}" ${members})
  set_source_files_properties("${batch}" TARGET_DIRECTORY "$ENV{FRAMEWORK}" PROPERTIES COMPILE_OPTIONS "${ARGN}")

  list(FILTER sources EXCLUDE REGEX "${pattern}")
  # Of the copies of an inline function, the linker keeps the first. So each batch goes before the earlier ones.
  set(sources "${batch}" ${sources} PARENT_SCOPE)
endfunction()

function(stackbuild_batch_horovod)
  get_target_property(sources "$ENV{FRAMEWORK}" SOURCES)
  # half.cc stays apart, because it includes cpuid.h, which older compilers cannot read twice.
  set(half "${PROJECT_SOURCE_DIR}/horovod/common/half.cc")
  list(REMOVE_ITEM sources "${half}")
  # No tensor passes through these, and they read no header of MPI.
  stackbuild_batch(autotuner "/common/(optim/.*|parameter_manager|timeline)\\.cc$" -O1)
  stackbuild_batch(core "/horovod/common/")
  # TensorFlow's sources stay apart, because its LOG clashes with Horovod's.
  if(NOT "$ENV{FRAMEWORK}" STREQUAL "tensorflow")
    stackbuild_batch(binding "/horovod/(mxnet|torch)/")
    # Only the autotuner uses Eigen here. Its matrices are tiny, and vector code takes long to instantiate.
    target_compile_definitions("$ENV{FRAMEWORK}" PRIVATE EIGEN_DONT_VECTORIZE)
  endif()
  set_target_properties("$ENV{FRAMEWORK}" PROPERTIES SOURCES "${half};${sources}")
endfunction()

function(stackbuild_batch_gloo gloo)
  get_target_property(gloo_dir ${gloo} SOURCE_DIR)
  set_target_properties(${gloo} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  # Gloo's one MPI file stays out of the batch, so that the batch is the same for every MPI.
  set_source_files_properties("${gloo_dir}/mpi/context.cc" TARGET_DIRECTORY ${gloo}
    PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  # Nothing calls these, and the library does not export them.
  set(unused allreduce_local.cc reduce.cc scatter.cc rendezvous/hash_store.cc)
  list(TRANSFORM unused PREPEND "${gloo_dir}/")
  set_source_files_properties(${unused} TARGET_DIRECTORY ${gloo} PROPERTIES HEADER_FILE_ONLY ON)
endfunction()

function(stackbuild_batch_sources)
  stackbuild_batch_horovod()
  foreach(gloo gloo compatible_gloo compatible17_gloo)
    if(TARGET ${gloo})
      stackbuild_batch_gloo(${gloo})
    endif()
  endforeach()
endfunction()

cmake_language(DEFER CALL stackbuild_batch_sources)
