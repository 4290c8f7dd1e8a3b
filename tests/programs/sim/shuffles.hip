// Shuffles, ballots and votes, also where only some lanes are active.
#include "check.h"

struct Seen {
    int lane, up, down, across, chosen, sum, first, votes;
    double wide;
    unsigned long long ballot, partial_ballot;
};

__global__ void look(Seen *out) {
    int t = threadIdx.x, mine = scramble(t) % 1000;
    Seen seen = {(int)__lane_id(), __shfl_up(mine, 3), __shfl_down(mine, 5, 16), __shfl_xor(mine, 9), __shfl(mine, t * 7 % warpSize), mine};
    for (int gap = warpSize / 2; gap > 0; gap /= 2) seen.sum += __shfl_xor(seen.sum, gap);
    seen.wide = __shfl(0.5 + t, 2);
    seen.ballot = __ballot(mine % 2);
    seen.votes = __any(t == 70) + 2 * __all(t != 3);
    if (t % 3 == 1) {
        seen.partial_ballot = __ballot(mine > 200);
        seen.first = __builtin_amdgcn_readfirstlane(t);
    }
    out[t] = seen;
}

int main() {
    const int size = wave_size();
    Array<Seen> out(128);
    look<<<1, 128>>>(out.device);
    out.download();
    for (int t = 0; t < 128; t++) {
        int lane = t % size, base = t - lane, sum = 0, first = -1;
        auto value = [&](int lane) { return (int)(scramble(base + lane) % 1000); };
        unsigned long long odd = 0, third = 0;
        for (int k = size - 1; k >= 0; k--) {
            sum += value(k);
            odd |= (unsigned long long)(value(k) % 2) << k;
            if ((base + k) % 3 == 1) third |= (unsigned long long)(value(k) > 200) << k, first = base + k;
        }
        Seen s = out[t];
        EXPECT(s.lane == lane && s.sum == sum && s.wide == base + 2.5, "lane, sum or broadcast in %d", t);
        EXPECT(s.up == value(lane < 3 ? lane : lane - 3) && s.down == value(lane % 16 > 10 ? lane : lane + 5), "shifts in %d", t);
        EXPECT(s.across == value(lane ^ 9) && s.chosen == value(t * 7 % size), "permutations in %d", t);
        EXPECT(s.ballot == odd && s.votes == (70 / size == t / size) + 2 * (base != 0), "votes in %d", t);
        EXPECT(t % 3 != 1 || (s.partial_ballot == third && s.first == first), "partial votes in %d", t);
    }
    return report();
}
