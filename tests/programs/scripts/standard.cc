// For the C++ library's own printers and xmethods.
#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

int main() {
  std::vector<int> numbers = {1, 2, 3};
  std::map<std::string, int> ages = {{"ann", 4}};
  std::list<char> letters = {'a'};
  auto owned = std::make_unique<long>(7);
  std::list<int> many;
  for (int i = 0; i < 100; i++) many.push_back(i);
  return 0; // @end
}
