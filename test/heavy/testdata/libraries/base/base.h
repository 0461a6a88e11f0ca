int base_value(void);
const char *base_built(void);
