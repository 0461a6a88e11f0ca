/*
 * Chooses between the host's GPU driver libraries and the forward-compatibility ones in COMPAT_DIR.
 *
 * /etc/ld.so.preload names this library, so it runs in every program of the image, under any container runtime and
 * with no entrypoint. Runtimes put the host's libraries in the linker cache or on LD_LIBRARY_PATH, and the loader
 * reads that variable only once. So if its first entry is wrong for this host, the library corrects it and starts the
 * program again, before main. Children inherit the variable, and so start only once.
 *
 * COMPAT_BRANCHES lists the older branches of the kernel's driver that those libraries work with.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DRIVER_INFO "/proc/driver/nvidia"
#define SEARCH_PATH "LD_LIBRARY_PATH"

/* This file does not call getenv or setenv, because bash replaces them with its own, which do not work before main. */
static bool sets_variable(const char *entry, const char *name) {
  return strncmp(entry, name, strlen(name)) == 0 && entry[strlen(name)] == '=';
}

/* Returns "" for a variable that is not set. Of several entries it takes the last, as the loader does. */
static const char *value_of(char **environment, const char *name) {
  const char *value = "";
  for (char **entry = environment; *entry != NULL; entry++) {
    if (sets_variable(*entry, name)) {
      value = *entry + strlen(name) + 1;
    }
  }
  return value;
}

/* Reads the first line of a file. Returns false if there is none. */
static bool read_first_line(const char *path, char *line, size_t size) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) {
    return false;
  }
  ssize_t length = read(file, line, size - 1);
  close(file);
  if (length <= 0) {
    return false;
  }
  line[length] = '\0';
  line[strcspn(line, "\n")] = '\0';
  return true;
}

/* Returns 535 for "NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.104.05  ...", or 0 if there is no driver. */
static long running_branch(void) {
  char line[256];
  if (!read_first_line(DRIVER_INFO "/version", line, sizeof line)) {
    return 0;
  }
  for (const char *space = strchr(line, ' '); space != NULL; space = strchr(space + 1, ' ')) {
    char *end;
    long branch = strtol(space, &end, 10);
    if (branch > 0 && *end == '.') {
      return branch;
    }
  }
  return 0;
}

static bool is_accepted(long branch) {
  static const long accepted[] = {COMPAT_BRANCHES};
  for (size_t i = 0; i < sizeof accepted / sizeof *accepted; i++) {
    if (accepted[i] == branch) {
      return true;
    }
  }
  return false;
}

/* The line is such as "Model: NVIDIA A100-SXM4-40GB". Data-centre models have no word in common, unlike the others. */
static bool is_data_centre_model(const char *line) {
  static const char *const other_lines[] = {"GeForce", "TITAN", "Quadro", "NVS", "RTX", "T400", "T600", "T1000"};
  for (size_t i = 0; i < sizeof other_lines / sizeof *other_lines; i++) {
    if (strstr(line, other_lines[i]) != NULL) {
      return strstr(line, "Server") != NULL;
    }
  }
  return true;
}

/* Reports whether there are GPUs, and all are data-centre models. */
static bool has_data_centre_gpus(void) {
  DIR *gpus = opendir(DRIVER_INFO "/gpus");
  if (gpus == NULL) {
    return false;
  }
  bool found_any = false;
  bool found_other = false;
  for (struct dirent *gpu = readdir(gpus); gpu != NULL; gpu = readdir(gpus)) {
    char path[PATH_MAX];
    char line[256];
    snprintf(path, sizeof path, DRIVER_INFO "/gpus/%s/information", gpu->d_name);
    if (read_first_line(path, line, sizeof line)) {
      found_any = true;
      found_other = found_other || !is_data_centre_model(line);
    }
  }
  closedir(gpus);
  return found_any && !found_other;
}

static bool wants_compat(char **environment) {
  bool is_disabled = strcmp(value_of(environment, "STACKBUILD_CUDA_COMPAT"), "0") == 0;
  return !is_disabled && is_accepted(running_branch()) && has_data_centre_gpus();
}

/*
 * Returns a copy of a search path that has COMPAT_DIR first, or else nowhere. A launcher may have passed on the
 * variable from a node with another driver. Returns NULL if memory runs out.
 */
static char *corrected_search_path(const char *path, bool with_compat) {
  char *corrected = malloc(strlen(path) + sizeof COMPAT_DIR + 1);
  if (corrected == NULL) {
    return NULL;
  }
  strcpy(corrected, with_compat ? COMPAT_DIR : "");

  bool needs_separator = with_compat;
  for (bool has_more = *path != '\0'; has_more;) {
    size_t length = strcspn(path, ":");
    if (length != strlen(COMPAT_DIR) || strncmp(path, COMPAT_DIR, length) != 0) {
      strcat(corrected, needs_separator ? ":" : "");
      strncat(corrected, path, length);
      needs_separator = true;
    }
    has_more = path[length] == ':';
    path += length + 1;
  }
  return corrected;
}

/*
 * A set-user-ID program ignores the variable, and so would start for ever. One that was run as `ld.so PROGRAM` has
 * lost the loader's arguments. getauxval is newer than the glibc that old toolchains link against.
 */
static bool can_start_again(void) {
  int file = open("/proc/self/auxv", O_RDONLY | O_CLOEXEC);
  if (file < 0) {
    return false;
  }
  bool has_loader = false;
  bool is_secure = false;
  unsigned long entry[2];
  while (read(file, entry, sizeof entry) == sizeof entry) {
    has_loader = has_loader || (entry[0] == AT_BASE && entry[1] != 0);
    is_secure = is_secure || (entry[0] == AT_SECURE && entry[1] != 0);
  }
  close(file);
  return has_loader && !is_secure;
}

/* Returns only if it fails. */
static void start_again(char **arguments, char **environment, const char *search_path) {
  /* Running /proc/self/exe itself would name the process "exe". */
  char program[PATH_MAX];
  ssize_t length = readlink("/proc/self/exe", program, sizeof program - 1);
  if (length <= 0) {
    return;
  }
  program[length] = '\0';

  size_t count = 0;
  while (environment[count] != NULL) {
    count++;
  }
  char **changed = calloc(count + 2, sizeof *changed);
  char *setting;
  if (changed != NULL && asprintf(&setting, SEARCH_PATH "=%s", search_path) >= 0) {
    char **next = changed;
    for (char **entry = environment; *entry != NULL; entry++) {
      if (!sets_variable(*entry, SEARCH_PATH)) {
        *next++ = *entry;
      }
    }
    *next = *search_path != '\0' ? setting : NULL;
    execve(program, arguments, changed);
    free(setting);
  }
  free(changed);
}

/* glibc passes main's arguments to constructors too. */
__attribute__((constructor)) static void select_driver(int count, char **arguments, char **environment) {
  int saved_errno = errno;
  const char *current = value_of(environment, SEARCH_PATH);
  char *corrected = corrected_search_path(current, wants_compat(environment));
  if (count > 0 && corrected != NULL && strcmp(corrected, current) != 0 && can_start_again()) {
    start_again(arguments, environment, corrected);
  }
  free(corrected);
  errno = saved_errno;
}
