#include <stdio.h>

int top_value(void);

int main(void) {
  printf("the value is %d\n", top_value());
  return 0;
}
