// Rows of variable length, a reduction, and a variable that a team shares with its threads.
#include <stdio.h>

static double total_of(int n, int m, double a[n][m]) {
  double total = 0;
#pragma omp target teams distribute parallel for map(to : a[0:n][0:m]) reduction(+ : total) num_teams(2)
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++)
      total += a[i][j]; // @add
  return total;
}

int main(void) {
  double a[4][3] = {{0, 1, 2}, {10, 11, 12}, {20, 21, 22}, {30, 31, 32}};
  int y[8];
  double total = total_of(4, 3, a);
#pragma omp target teams distribute map(from : y) num_teams(2)
  for (int b = 0; b < 2; b++) {
    int base = 4 * b;
#pragma omp parallel for
    for (int k = 0; k < 4; k++)
      y[base + k] = base + k; // @store
  }
  printf("total = %g, y[7] = %d\n", total, y[7]);
}
