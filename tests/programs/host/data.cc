#include <cstdarg>
#include <cstring>

enum Permission { Read = 1, Write = 2 };
struct Packed {
  unsigned low : 3;
  int middle : 7;
  long whole;
};
struct Pair {
  double real;
  long count;
};
struct Large {
  long words[5];
};

namespace zoo {
struct Animal {
  virtual int legs() const { return 0; }
  int age = 1;
};
struct Swimmer : virtual Animal {
  int depth = 2;
};
struct Walker : virtual Animal {
  int speed = 3;
};
struct Duck : Swimmer, Walker {
  int legs() const override { return 2; }
  static int hatched;
};
int Duck::hatched = 4;
int operator+(const Animal &a, int years) { return a.age + years; }
} // namespace zoo

int twice(int n) { return 2 * n; }
double twice(double x) { return 2 * x; }
Pair swap(Pair pair) { return {(double)pair.count, (long)pair.real}; }
Large fill(long word) { return {{word, 0, 0, 0, word}}; }
long double third(long double x) { return x / 3; }
unsigned long length(const char *text) { return strlen(text); }

char banner[32] = "tab\there\033[0m";
int ramp[24] = {1, 2, 3};
Packed packed = {5, -9, 1};
thread_local int mine = 12;

int main(int count, char **) {
  zoo::Duck duck;
  zoo::Animal *animal = &duck;
  Permission both = Permission(Read | Write);
  Pair pair = {1.5, 7};
  return *animal + both + pair.count + mine == count; // @ready
}
