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
        let mut command = debugger(&commands);
        // An ordinary user's debugger also has to follow the child's system calls.
        if how == "popen" && rustix::process::geteuid().is_root() {
            let mut ordinary = std::process::Command::new("setpriv");
            ordinary
                .arg("--bounding-set=-sys_ptrace")
                .arg(command.get_program())
                .args(command.get_args());
            command = ordinary;
        }
        let said = output_of(command.arg("--args").arg(&program).arg(how));
        assert_has(&said, " failures 0\n");
        let calls = said.split("calls ").nth(1).unwrap().split(' ').next().unwrap();
        assert_has(&said, &format!("already hit {calls} time"));
    }
}

#[test]
fn a_library_is_seen_in_every_namespace_and_under_a_bare_name() {
    let library = compile("host/rebuilt.c", &["-DLIBRARY", "-shared", "-fPIC"]);
    let commands =
        ["with breakpoint pending on -- break set_library", "run", "continue", "continue"];
    let mut command = debugger(&commands);
    command.current_dir(library.parent().unwrap()).env("LD_LIBRARY_PATH", ":");
    let said =
        output_of(command.arg("--args").arg(compile("host/namespaces.c", &[])).arg("rebuilt"));
    assert_eq!(said.matches(", set_library () at").count(), 2, "{said}");
    assert_has(&said, "library has 22");
}

#[test]
fn library_events_include_gpu_code() {
    let script = tempfile::NamedTempFile::new().unwrap();
    let lines =
        "start\nset stop-on-solib-events 1\nwhile $_thread\ninfo shared #offset\ncontinue\nend";
    std::fs::write(&script, lines).unwrap();
    let said =
        output_of(debugger(&[]).arg("-x").arg(script.path()).arg(compile("gpu/brief.hip", &[])));
    assert_has(said.split("256 marks").next().unwrap(), "brief#offset=");
    assert_has(&said, "256 marks");
}

#[test]
fn threads_that_keep_stopping_for_nothing_leave_time_for_the_user() {
    let commands = [
        "set breakpoint condition-evaluation host",
        "break spin if 0",
        "run &",
        "shell sleep 0.3",
        "print 6 * 7",
    ];
    assert_has(&output_of(debugger(&commands).arg(compile("host/spinners.c", &[]))), "$1 = 42");
}
