//! A head and two nodes, made of namespaces. Nothing in them can reach the real network, and all of
//! it ends with the test.

use crate::driver::*;
use rustix::process::Signal;
use std::path::PathBuf;
use std::process::Command;

pub const NODES: [&str; 2] = ["node1", "node2"];
const INSIDE: &str = "WAVEBREAK_TEST_CLUSTER";

pub fn tool(variable: &str) -> String {
    std::env::var(variable).expect("`cargo xtask clusters` installs the tools")
}

#[track_caller]
pub fn shell(script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).output().unwrap();
    assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub struct Cluster {
    pub directory: PathBuf,
    /// A process in each node.
    anchors: Vec<Background>,
    daemons: Vec<Background>,
}

/// Runs the calling test again in new namespaces, and there gives it a cluster.
pub fn on_cluster(test: impl FnOnce(&mut Cluster)) {
    if let Some(directory) = std::env::var_os(INSIDE) {
        return test(&mut Cluster::build(directory.into()));
    }
    let scratch = tempfile::tempdir().unwrap();
    let directory = text(scratch.path().into());
    let status = Command::new("unshare")
        .args(["--net", "--mount", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"])
        // The shell reaps the orphans.
        .args(["sh", "-c", "\"$@\"; exit $?", "sh"])
        .arg(std::env::current_exe().unwrap())
        .args(["--ignored", "--exact", std::thread::current().name().unwrap()])
        .env(INSIDE, &directory)
        .env("PATH", format!("{directory}:{}:/usr/sbin", std::env::var("PATH").unwrap()))
        .env("SLURM_CONF", format!("{directory}/slurm.conf"))
        .status();
    assert!(status.unwrap().success());
}

impl Cluster {
    fn build(directory: PathBuf) -> Self {
        let mut cluster = Self { directory, anchors: Vec::new(), daemons: Vec::new() };
        let hosts = "127.0.0.1 localhost\n10.77.0.10 head\n10.77.0.1 node1\n10.77.0.2 node2\n";
        let hosts = cluster.write("hosts", hosts);
        shell(&format!(
            "mount --bind {hosts} /etc/hosts; hostname head; ip link set lo up; ip link add switch \
             address 02:00:00:00:00:10 type bridge; ip address add 10.77.0.10/24 dev switch; ip link set switch up"
        ));
        for (name, number) in NODES.into_iter().zip(1..) {
            let anchor =
                Background::start("unshare --net --uts sh -c 'echo ready; exec sleep 3600'");
            anchor.await_text("ready", 1);
            shell(&format!(
                "ip link add {name} type veth peer name eth0 netns {}; ip link set {name} master switch up",
                anchor.pid()
            ));
            cluster.anchors.push(anchor);
            shell(&format!(
                "{} sh -ec 'hostname {name}; ip link set lo up; ip address add 10.77.0.{number}/24 \
                 dev eth0; ip link set eth0 up'",
                cluster.enter(number - 1)
            ));
        }
        cluster
    }

    pub fn write(&self, name: &str, contents: &str) -> String {
        let path = self.directory.join(name);
        std::fs::write(&path, contents).unwrap();
        text(path)
    }

    /// The words that run a command on a node.
    pub fn enter(&self, node: usize) -> String {
        format!("nsenter --net --uts --target {}", self.anchors[node].pid())
    }

    pub fn set_cable(&self, node: usize, state: &str) {
        shell(&format!("ip link set {} {state}", NODES[node]));
    }

    pub fn kill_node(&self, node: usize) {
        let network = |pid: u32| std::fs::read_link(format!("/proc/{pid}/ns/net")).ok();
        let own = network(self.anchors[node].launcher.id());
        let victims: Vec<u32> = all_processes().filter(|&pid| network(pid) == own).collect();
        for signal in [Signal::STOP, Signal::KILL] {
            for &pid in &victims {
                _ = rustix::process::kill_process(
                    rustix::process::Pid::from_raw(pid as i32).unwrap(),
                    signal,
                );
            }
        }
    }

    /// With keys of its own, and an `ssh` on the path that uses only those.
    pub fn start_ssh(&mut self) {
        let at = text(self.directory.clone());
        let client = format!(
            "IdentityFile {at}/key\nIdentitiesOnly yes\nIdentityAgent none\nUserKnownHostsFile \
             {at}/known\nStrictHostKeyChecking accept-new\nLogLevel ERROR\n"
        );
        let client = self.write("ssh_config", &client);
        self.write("ssh", &format!("#!/bin/sh\nexec /usr/bin/ssh -F {client} \"$@\"\n"));
        let server = format!(
            "HostKey {at}/key\nAuthorizedKeysFile {at}/key.pub\nStrictModes no\nPidFile none\n"
        );
        let server = self.write("sshd_config", &server);
        // The server wants an account of its own to drop to.
        let accounts =
            std::fs::read_to_string("/etc/passwd").unwrap() + "sshd:x:65533:65533::/:/bin/false\n";
        let accounts = self.write("passwd", &accounts);
        shell(&format!(
            "chmod +x {at}/ssh; ssh-keygen -q -t ed25519 -N '' -f {at}/key; mount --bind {accounts} \
             /etc/passwd; mount -t tmpfs -o mode=755 none /var; mkdir /var/empty /var/tmp"
        ));
        for node in 0..NODES.len() {
            let sshd = Background::start(&format!(
                "{} {} -D -e -f {server}",
                self.enter(node),
                tool("SSHD")
            ));
            sshd.await_text("Server listening", 1);
            self.daemons.push(sshd);
        }
    }

    pub fn start_slurm(&mut self) {
        let at = text(self.directory.clone());
        self.write(
            "slurm.conf",
            &format!(
                "ClusterName=test\nSlurmctldHost=head\nSlurmUser=root\nAuthInfo=socket={at}/munge\n\
                 StateSaveLocation={at}/state\nSlurmdSpoolDir={at}/spool-%n\nSlurmctldPidFile={at}/ctl.pid\n\
                 SlurmdPidFile={at}/%n.pid\nProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\n\
                 SlurmdParameters=config_overrides\nSelectType=select/cons_tres\nReturnToService=2\n\
                 MailProg=/bin/true\nNodeName=node[1-2] CPUs=4\nPartitionName=all Nodes=ALL Default=YES\n"
            ),
        );
        shell(&format!("mkdir {at}/state; mungekey --create --keyfile={at}/munge.key"));
        self.daemons.push(Background::start(&format!(
            "munged --foreground --force --socket={at}/munge --key-file={at}/munge.key \
             --pid-file={at}/munge.pid --seed-file={at}/munge.seed"
        )));
        eventually("munge started", || self.directory.join("munge").exists());
        self.daemons.push(Background::start("slurmctld -D"));
        for node in 0..NODES.len() {
            self.daemons.push(Background::start(&format!("{} slurmd -D", self.enter(node))));
        }
        eventually("the nodes were idle", || {
            shell("sinfo --noheader --format='%D %t' || true") == "2 idle\n"
        });
    }
}
