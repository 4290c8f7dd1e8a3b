// With so many arguments, clang has no register left for the return address.
#include <stdio.h>

struct Scale { int count; double factor; double *unused; };

double product(int n, int m, double a[n][m], double *x, double *y, struct Scale scale, float alpha) {
    double total = 0;
#pragma omp target teams distribute parallel for map(to: a[0:n][0:m], x[0:m], scale) map(from: y[0:n]) reduction(+: total)
    for (int i = 0; i < n; i++) {
        double sum = 0;
        for (int j = 0; j < m; j++) sum += a[i][j] * x[j];
        y[i] = alpha * sum * scale.factor;  // @store
        total += sum;
    }
    return total;
}

int main(void) {
    double a[8][2], x[2] = {1, 2}, y[8];
    for (int i = 0; i < 8; i++) a[i][0] = a[i][1] = i;
    printf("total is %g\n", product(8, 2, a, x, y, (struct Scale){8, 2, x}, 0.5f));  // @call
}
