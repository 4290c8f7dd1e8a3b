#define LIMIT 3
#define AT(i) cells[(i) % LIMIT]

int cells[] = {1, 2, 3};

int main(void) {
  int sum = AT(0); // @early
#undef LIMIT
#define LIMIT 2 // @redefined
  return sum - AT(2); // @late
}
