//! Breakpoints on the lines of straight code lie in the order of those lines.

use crate::harness::{Wave, compile};

const SOURCE: &str = r#"extern "C" __attribute__((global)) void kernel(int *out) {
    __attribute__((shared)) int left[4], right[4], third[8];
    int t = __builtin_amdgcn_workitem_id_x();
    left[t % 4] = t;
    right[t % 4] = 2 * t;
    third[t % 8] = 3 * t;
    out[t] = left[t % 2] * right[t % 3] + third[t % 5];
}
"#;

#[test]
fn a_constant_that_lines_share_does_not_start_the_last_of_them() {
    for version in [15, 19, 22] {
        let wave = Wave::start(&compile("lines", SOURCE, (version, "gfx90a", 0)), "kernel", 32);
        let start = |line| wave.program.resolve_line("lines.hip", line).locations[0].address;
        let starts: Vec<u64> = (3..=7).map(start).collect();
        assert!(starts.is_sorted_by(|a, b| a < b), "clang {version}: {starts:x?}");
    }
}
