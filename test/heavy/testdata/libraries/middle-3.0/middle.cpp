#include <string>

extern "C" {
#include <base.h>

int middle_value(void) { return std::stoi(std::to_string(base_value())) * FACTOR; }
}
