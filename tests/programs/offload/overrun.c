// Reads one element past a mapped array, if it is given 1. With "data" the map is an outer region's.
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int past = atoi(argv[1]);
  float *u = calloc(100, sizeof *u), *v = calloc(100, sizeof *v), *same = v;
  u[7] = 5;
#pragma omp target data if(argc > 2) map(to: u[0:100]) map(from: v[0:100])
#pragma omp target teams distribute parallel for num_teams(4) map(to: u[0:100]) map(from: v[0:100])
  for (int i = 0; i < 100; i++)
    v[i] = u[i + past]; // @read
#pragma omp target map(tofrom: v[0:100]) map(tofrom: same[0:100])
  same[7] = v[7] + 1;
  printf("v[7] = %g\n", v[7]);
}
