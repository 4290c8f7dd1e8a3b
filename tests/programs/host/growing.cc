// Containers that grow by one item in each turn.
#include <list>
#include <map>
#include <string>

int main() {
  std::list<int> squares;
  std::map<int, std::string> names;
  for (int i = 0; i < 4; i++) {
    squares.push_back(i * i);
    names[i] = std::string(i + 1, 'x');
    if (squares.size() > 9) return 1; // @turn
  }
}
