// A small program with types that its own script, shapes.py, shows.
#include <cstdio>
#include <vector>

struct Point {
  int x, y;
};

struct Path {
  const char *name;
  int count;
  Point points[4];
};

struct Table {
  int keys[2], values[2];
};

int calls;

int square(int n) {
  calls++;
  return n * n; // @square
}

int measure(Path path, Point origin) {
  int total = origin.x;
  for (int i = 0; i < 5; i++) total += square(i); // @loop
  return total + path.count;                    // @measured
}

int main() {
  Path path = {"trail", 2, {{1, 2}, {3, 4}}};
  Table table = {{7, 8}, {70, 80}};
  std::vector<Point> corners = {{5, 6}};
  int total = measure(path, {10, 20}); // @call
  std::printf("total %d after %d calls\n", total + table.keys[0], calls);
}
