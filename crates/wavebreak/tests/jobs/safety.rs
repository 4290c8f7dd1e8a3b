//! Secrets, strangers, and parts of a job that die or fall silent.

use crate::driver::*;
use rustix::process::Signal;
use std::io::{Read, Write};

fn of_process(pid: u32, file: &str) -> String {
    String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default())
        .into()
}

/// The TCP ports that a process listens on.
pub fn listening_ports(pid: u32) -> Vec<u16> {
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    let links: Vec<_> = descriptors.filter_map(|it| std::fs::read_link(it.path()).ok()).collect();
    let tables = of_process(pid, "net/tcp") + &of_process(pid, "net/tcp6");
    let port = |line: &str| {
        let fields: Vec<&str> = line.split_whitespace().collect();
        let is_own = fields[3] == "0A" && links.contains(&format!("socket:[{}]", fields[9]).into());
        u16::from_str_radix(fields[1].split_once(':').filter(|_| is_own)?.1, 16).ok()
    };
    tables.lines().filter_map(port).collect()
}

#[test]
fn the_secret_is_on_no_command_line_and_a_dead_front_end_leaves_nothing() {
    for mpi in [Mpi::Open, Mpi::Hydra] {
        let mut job = Prompt::launch(&mpi.launcher(2), &mpi.compile("ring.c"));
        job.expect("run hang &", &[]);
        job.await_line("[1] stuck");
        let agent = parent(job.pid_of(0)).unwrap();
        let environment = of_process(agent, "environ");
        let secret =
            environment.split('\0').find_map(|it| it.strip_prefix("OMPI_WAVEBREAK_SECRET="));
        let secret = secret.unwrap();
        assert_eq!(secret.len(), 64);
        assert!(all_processes().all(|pid| !of_process(pid, "cmdline").contains(secret)));
        let family = descendants(job.0.debugger.id());
        assert!(family.len() >= 6);
        job.0.debugger.kill().unwrap();
        eventually("the whole job ended", || !family.iter().copied().any(is_alive));
    }
}

#[test]
fn a_ranks_children_end_with_the_job() {
    let mut job = Prompt::launch(&plain_launcher(2), "/bin/sh");
    let printed =
        job.expect("run -c 'sleep 600 & echo child $! $RANK'", &["Ranks [0-1] exited normally."]);
    let children: Vec<u32> = printed
        .lines()
        .filter_map(|it| it.split_once("] child ")?.1.split(' ').next()?.parse().ok())
        .collect();
    assert_eq!(children.len(), 2);
    eventually("they ended", || !children.iter().copied().any(is_alive));
}

/// A launcher whose last rank starts only once a file exists.
fn slow_launcher(directory: &std::path::Path) -> String {
    let gate = directory.join("gate").display().to_string();
    let script = format!(
        "if [ $RANK = 1 ]; then touch {gate}.asked; until [ -e {gate} ]; do sleep 0.1; done; fi; exec \"$@\""
    );
    format!("{} sh -c '{script}' sh", plain_launcher(2))
}

#[test]
fn nothing_listens_on_the_network_for_a_job_on_this_machine() {
    let scratch = tempfile::tempdir().unwrap();
    let mut job = Prompt::launch(&slow_launcher(scratch.path()), &tasks());
    job.0.type_keys("run\n");
    let front_end = job.0.debugger.id();
    let is_relay = |&pid: &u32| of_process(pid, "cmdline").contains("\0relay\0");
    eventually("the relay started", || descendants(front_end).iter().any(is_relay));
    for pid in descendants(front_end).into_iter().chain([front_end]) {
        assert!(listening_ports(pid).is_empty());
    }
    std::fs::write(scratch.path().join("gate"), "").unwrap();
    job.await_line("[1] rank 1 took 8 steps");
}

#[test]
fn a_stranger_is_dropped_and_the_port_closes_once_all_have_joined() {
    let scratch = tempfile::tempdir().unwrap();
    let mut job = Prompt::launch(&slow_launcher(scratch.path()), &tasks());
    job.expect("set parallel address 127.0.0.1", &[]);
    job.expect("break report", &[]);
    job.0.type_keys("run\n");
    eventually("the launcher started", || scratch.path().join("gate.asked").exists());
    let [port] = listening_ports(job.0.debugger.id())[..] else { panic!("not one port") };
    let call = || std::net::TcpStream::connect(("127.0.0.1", port)).unwrap();
    let _mute = call();
    for message in [&b"GET / HTTP/1.0\r\n\r\n"[..], &[&[0, 48], &[7; 48][..]].concat()] {
        let mut stranger = call();
        stranger.write_all(message).unwrap();
        assert_eq!(stranger.read(&mut [0]).unwrap_or(0), 0);
    }
    std::fs::write(scratch.path().join("gate"), "").unwrap();
    job.await_line("Ranks [0-1] hit Breakpoint 1, ...");
    assert!(listening_ports(job.0.debugger.id()).is_empty());
    job.expect("continue", &["[1] rank 1 took 8 steps", "Ranks [0-1] exited normally."]);
}

#[test]
fn ranks_that_fall_silent_or_die_are_reported_and_the_rest_go_on() {
    let mut job = Prompt::launch(&plain_launcher(4), &tasks());
    job.expect("start", &[]);
    let [silent, dead] = [2, 3].map(|rank| parent(job.pid_of(rank)).unwrap());
    signal(dead, Signal::KILL);
    job.await_line("Rank 3 is lost: its link has closed.");
    signal(silent, Signal::STOP);
    job.expect("break report", &["Rank 2 has been silent for 10 s.", "[0-1] Breakpoint 2 at ..."]);
    job.expect("print -ranks argc", &["[0-1] = 1", "[3] <lost>", "[2] <silent>"]);
    signal(silent, Signal::CONT);
    job.await_line("Rank 2 is heard again.");
    job.expect("continue", &["Ranks [0-2] hit Breakpoint 2, ..."]);
    job.expect("continue", &["[2] rank 2 took 40 steps", "Ranks [0-2] exited normally."]);
}

#[test]
fn two_agents_for_one_rank_end_the_launch() {
    let mut job = Prompt::launch(&format!("{} env RANK=0", plain_launcher(2)), &tasks());
    job.expect("run", &["Several processes claim to be rank 0. ..."]);
    job.expect("info ranks", &["The job is not being run."]);
}
