// A stand-in for aws-ofi-nccl, which does not start without a GPU and an adapter.
//
// It has what decides whether NCCL takes a plugin: the exported interface, the network's name, a dependency on
// libfabric, and a dlopen of libcudart.so. It says which libfabric it got, and moves no data.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

unsigned fi_version(void);

enum result { SUCCESS = 0, SYSTEM_ERROR = 2 };

#ifdef NEEDS_NEW_GLIBC
// This function came with glibc 2.35.
int epoll_pwait2();
void *new_function = epoll_pwait2;
#endif

static enum result init(void *logger) {
  (void)logger;
  void *cudart = dlopen("libcudart.so", RTLD_NOW);
  if (cudart == NULL || dlsym(cudart, "cudaRuntimeGetVersion") == NULL) {
    fprintf(stderr, "%s\n", dlerror());
    return SYSTEM_ERROR;
  }

  unsigned version = fi_version();
  printf("NCCL started the plugin of the %s, with libfabric %u.%u\n", OWNER, version >> 16, version & 0xffff);
  fflush(stdout);
  return SUCCESS;
}

static enum result count_devices(int *count) {
  *count = 1;
  return SUCCESS;
}

// The versions of the interface that the tests use all start with these members.
struct network {
  const char *name;
  enum result (*init)(void *logger);
  enum result (*count_devices)(int *count);
  void *other_functions[32];
};

struct network INTERFACE = {.name = "AWS Libfabric", .init = init, .count_devices = count_devices};
