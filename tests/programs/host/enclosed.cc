// Names that lambdas and local classes take from the functions around them.
#include <cstdio>
#include <map>

int count = 1000, step = 2000;

template <int N> int tally(int step) {
    static int count = N;
    auto lambda = [step] {
        return count + step; // @lambda
    };
    struct Local {
        static int get() {
            return count; // @local
        }
    };
    step = 0;
    int first = lambda();
    return first + Local::get();
}

int main() {
    std::map<float, int> weights{{0.1f, 7}};
    int one = tally<1>(10), five = tally<5>(10);
    std::printf("%d %d %d %zu\n", one, five, count, weights.count(0.1)); // @end
}
