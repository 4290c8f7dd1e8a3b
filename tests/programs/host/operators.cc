// Expressions whose value depends on more than their operands' bytes. The program prints its own
// answers.
#include <array>
#include <cstdio>
#include <cstring>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <unordered_set>
#include <variant>
#include <vector>

int version = 1;
namespace library {
inline namespace v2 {
int version = 2;
}
int current() {
    return version; // @inline
}
} // namespace library

struct Bits {
    unsigned three : 3;
    unsigned long five : 5;
    unsigned whole : 32;
};
struct Padded {
    char tag;
    double value;
};
struct Left {
    int left = 1;
};
struct Right {
    int right = 2;
};
struct Both : Left, Right {};
struct Buffer {
    int *data = new int(1);
    ~Buffer() { delete data; }
};
// Equal whatever the case of the letter.
struct Letter {
    char text;
    bool operator==(const Letter &other) const { return (text | 32) == (other.text | 32); }
};

int visit(Bits bits, Both *both, Right *right) {
    return (bits.three - 4 < 0) + (both == right); // @visit
}

int main() {
    Both both, another;
    int sum = library::current();
    sum += visit({6, 0, 0}, &both, &another);
    sum += visit({2, 0, 0}, &both, &another);
    sum += visit({7, 0, 0}, &both, &both);

    Bits bits{6, 6, 6};
    Padded padded[2];
    std::memset(&padded[0], 1, sizeof(Padded));
    std::memset(&padded[1], 2, sizeof(Padded));
    padded[0].tag = padded[1].tag = 'a';
    padded[0].value = 0.0;
    padded[1].value = -0.0;
    std::vector<int> one{1, 2}, same{1, 2}, longer{1, 2, 3}, other{1, 3};
    std::list<std::string> words{"a", "b"}, same_words{"a", "b"};
    std::unordered_set<int> up{1, 2, 3}, down{3, 2, 1};
    std::optional<int> emptied = 3, empty;
    emptied.reset();
    std::variant<int, long> narrow = 1, wide = 1L;
    std::pair<std::string, int> key{"a", 1};
    std::map<std::pair<std::string, int>, int> table{{key, 7}};
    std::array<Letter, 1> lower{{{'a'}}}, upper{{{'A'}}};
    auto first = one.begin(), first_of_same = same.begin();
    Buffer buffer, second_buffer;
    sum += lower[0] == upper[0];
    std::printf("%d %d %d %g\n", sum, bits.three - 7, bits.five - 7 < 0, (sum ? 1 : 2.0) / 2); // @end
}
