//! Every hit is counted, whatever the other threads are doing.

use crate::support::compile::compile;
use crate::{assert_has, debugger, output_of};

#[test]
fn no_hit_is_lost_while_a_child_shares_the_memory() {
    let program = compile("host/spawner.c", &[]);
    let commands = [
        "break hit",
        "ignore 1 100000000",
        // Only the children come to these, and must get past them.
        "break in_child",
        "with breakpoint pending on -- break execve",
        "run",
        "info breakpoints 1",
    ];
    for how in ["system", "popen", "posix_spawn", "vfork", "clone"] {
        let said = output_of(debugger(&commands).arg("--args").arg(&program).arg(how));
        assert_has(&said, " failures 0\n");
        let calls = said.split("calls ").nth(1).unwrap().split(' ').next().unwrap();
        assert_has(&said, &format!("already hit {calls} time"));
    }
}
