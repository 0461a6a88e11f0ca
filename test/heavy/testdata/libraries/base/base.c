#include <constants.h>
#include <zlib.h>

#include "base.h"
#include "config.h"

int base_value(void) { return zlibVersion() ? CONSTANTS_SEED : 0; }
const char *base_built(void) { return BUILT; }
