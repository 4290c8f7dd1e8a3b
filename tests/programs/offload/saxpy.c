#include <stdio.h>
#include <stdlib.h>

#pragma omp begin declare target
static float scale(float a, float v) {
  return a * v; // @scale
}
#pragma omp end declare target

int main(int argc, char **argv) {
  int n = 99 + argc;
  float *x = malloc(n * sizeof *x), *y = malloc(n * sizeof *y), a = 2;
  long sum = 0;
  for (int i = 0; i < n; i++) x[i] = i, y[i] = 1;
#pragma omp target teams distribute parallel for num_teams(2) map(to: x[0:n]) map(y[0:n]) // @target
  for (int i = 0; i < n; i++) {
    float t = scale(a, x[i]); // @call
    y[i] = t + y[i]; // @add
  }
#pragma omp target teams distribute parallel for num_teams(2) collapse(2) reduction(+: sum)
  for (long row = 1; row < n / 10; row++)
    for (int column = 2; column < n / 10; column += 3) {
      int cell = 100 * row + column;
      sum += cell; // @cell
    }
  printf("y[40] = %g, y[41] = %g, sum = %ld\n", y[40], y[41], sum);
}
