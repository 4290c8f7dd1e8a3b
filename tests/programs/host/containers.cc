#include <array>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <variant>
#include <vector>

struct Point {
  int x, y;
};

int greet(const std::string &name) {
  return name.empty(); // @greet
}

int main() {
  std::string text = "a string too long to be stored in place";
  std::vector<Point> points{{1, 2}, {3, 4}};
  std::vector<bool> bits{true, false, true};
  std::array<int, 3> fixed{7, 8, 9};
  std::deque<int> queue;
  for (int i = 0; i < 300; i++) queue.push_front(i);
  std::list<double> chain{0.5, 1.5};
  std::map<std::string, int> ages{{"ada", 36}, {"bo", 7}, {"cy", 1}};
  std::set<int> primes{7, 2, 5, 3, 11};
  std::unordered_map<int, long> squares{{3, 9}};
  auto owned = std::make_unique<Point>(Point{5, 6});
  auto shared = std::make_shared<int>(42);
  auto again = shared;
  std::optional<int> some = 3, none;
  std::variant<int, std::string> either = "right";
  std::tuple<int, char, double> triple{1, 'b', 2.5};
  auto found = ages.find("bo");
  int total = 10;
  auto add = [&total, step = 2](int n) {
    return total + step * n; // @lambda
  };
  return greet("al") + greet("zed") + add(1) == 0; // @built
}
