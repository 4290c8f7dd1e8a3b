namespace geometry {
struct Point {
  int x, y;
  int sum() const { return x + y; }
};
template <typename T> T twice(T value) {
  return value + value; // twice body
}
int area(int side) { return side * side; }
int area(const Point &corner) { return corner.x * corner.y; }
Point origin = {3, 4};
} // namespace geometry

static inline __attribute__((always_inline)) int bump(int value) {
  volatile int result = value + 1; // bump body
  return result;
}

// blank before main
int main(int count, char **) {
  int total = geometry::twice(count) + geometry::twice(2L) + geometry::origin.sum();
  total += geometry::area(count) + geometry::area(geometry::origin);
  total += bump(total);
  return bump(total) == 0;
}
