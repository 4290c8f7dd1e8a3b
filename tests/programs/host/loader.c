// Loads the library that it is given, and calls its bump().
#include <dlfcn.h>

int main(int argc, char **argv) {
    void (*bump)(void) = dlsym(dlopen(argv[argc - 1], RTLD_NOW), "bump");
    bump();
    return 0;
}
