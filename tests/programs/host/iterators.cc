// Iterators that go backwards, and those that are at no element.
#include <cstdio>
#include <deque>
#include <list>
#include <map>
#include <set>
#include <vector>

int main() {
  int plain[] = {10, 20, 30};
  std::vector<int> numbers{1, 2, 3, 4};
  std::list<long> chain{50, 60, 70};
  std::map<int, int> pairs{{1, 11}, {2, 22}, {3, 33}};
  std::set<int> one{8}, none, many;
  std::deque<int> queue;
  for (int i = 0; i < 1100; i++) queue.push_back(i);
  for (int i = 0; i < 9; i++) many.insert(i);
  std::vector<std::set<int>::reverse_iterator> every;
  for (auto it = many.rbegin(); it != many.rend(); ++it) every.push_back(it);

  auto in_plain = std::rbegin(plain);
  auto in_numbers = numbers.rbegin() + 1;
  auto in_chain = chain.rbegin();
  auto in_pairs = pairs.rbegin();
  auto in_one = one.rbegin();
  auto at_block = std::make_reverse_iterator(queue.begin() + 1024);
  auto in_block = queue.rbegin();
  auto moving = std::make_move_iterator(numbers.begin());
  auto chain_end = chain.end();
  auto pairs_end = pairs.end();
  auto none_end = none.end();
  auto chain_rend = chain.rend();
  auto pairs_rend = pairs.rend();
  auto only = one.begin();
  std::printf("%d %d\n", numbers[2], *at_block); // @made
}
