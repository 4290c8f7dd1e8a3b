// A library whose variable has a namesake in another. With SECOND defined, it is that other.
#ifdef SECOND
int level = 30;
#else
int level = 20;
#endif

int report(void) {
    return level; // @report
}
