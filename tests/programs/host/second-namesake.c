#define SECOND
#include "namesake.c"
