// Names, member pointers, references and exceptions that need more than a first look.
#include <exception>
#include <initializer_list>

namespace metres { int length = 1; }
namespace feet { int length = 3; int width = 5; }

struct Root { int depth = 7; };
struct Left : Root { virtual int side() { return 1; } };
struct Right { virtual int other() { return 2; } };
struct Both : Right, Left {};
struct Loop { Loop &self = *this; int &count; };
enum class Id : int {};

static void pass_on(bool kept) {
  try {
    if (kept) std::rethrow_exception(std::make_exception_ptr(Root()));
    throw 13;
  } catch (...) {
    throw;
  }
}

int main() {
  using namespace metres;
  using namespace feet;
  int count = width + metres::length;
  Both both;
  Loop loop{.count = count};
  Id id{8};
  int Both::*field = &Root::depth;
  int (Both::*method)() = &Left::side;
  for (bool kept : {false, true}) // @ready
    try { pass_on(kept); } catch (...) {}
  return (both.*method)() + both.*field + loop.count + int(id) != 22;
}
