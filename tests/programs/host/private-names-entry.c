// The library's other file, which cannot see the names of private-names.c.
int private_sum(void);

int enter(void) {
    return private_sum();
}
