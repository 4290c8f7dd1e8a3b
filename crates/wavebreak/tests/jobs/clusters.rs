//! Jobs over several hosts, and under Slurm and `torchrun`. `cargo xtask clusters` runs these.

use crate::attaching::explain_and_release;
use crate::cluster::{NODES, on_cluster, shell, tool};
use crate::driver::*;
use crate::launching::{debug_over_ssh, debug_ring};
use crate::safety::listening_ports;
use crate::support::compile::{compile, source_path};
use crate::support::debugger;

const OVER_TCP: &str = "env OMPI_MCA_btl=self,tcp OMPI_MCA_oob_tcp_if_include=10.77.0.0/24 \
                        HYDRA_IFACE=switch UCX_TLS=self,tcp";

/// Each Open MPI's launcher, without its count of ranks, and the program for it.
fn open_mpis() -> [(String, String); 2] {
    let mpirun = tool("MPIRUN_5");
    let prefix = mpirun.strip_suffix("/bin/mpirun").unwrap();
    let flags = [
        format!("-I{prefix}/include"),
        format!("-L{prefix}/lib"),
        format!("-Wl,-rpath,{prefix}/lib"),
    ];
    let flags: Vec<&str> = flags.iter().map(String::as_str).chain(["-lmpi"]).collect();
    let hosts = "--host node1:2,node2:2 --bind-to none";
    [
        (format!("{OVER_TCP} mpirun.openmpi {hosts}"), Mpi::Open.compile("ring.c")),
        (
            format!("{OVER_TCP} {mpirun} --prefix {prefix} {hosts}"),
            text(compile("jobs/ring.c", &flags)),
        ),
    ]
}

/// For a job of `ring` with four ranks.
fn abort_ring(launcher: &str, program: &str) {
    let mut job = Prompt::launch(launcher, program);
    job.expect("set parallel patience 1", &[]);
    job.expect("run abort", &["Rank 1 called MPI_Abort with error code 9, in main (...) at ..."]);
    job.expect("set parallel patience unlimited", &[]);
    let end = "... ended by the launcher, after rank 1 called MPI_Abort in main at ...";
    let printed = job.expect("continue", &[end]);
    assert!(!printed.contains("are lost") && !printed.contains("is lost"), "{printed}");
}

#[test]
#[ignore = "needs root"]
fn each_mpi_launches_over_two_hosts() {
    on_cluster(|cluster| {
        cluster.start_ssh();
        let hydra = format!("{OVER_TCP} env -u HYDRA_IFACE mpiexec.hydra -hosts node1:2,node2:2");
        for (launcher, program) in
            open_mpis().into_iter().chain([(hydra, Mpi::Hydra.compile("ring.c"))])
        {
            abort_ring(&format!("{launcher} -np 4"), &program);
            let mut job = Prompt::launch(&format!("{launcher} -np 4"), &program);
            debug_ring(&mut job);
            job.expect("start", &[]);
            job.expect("info ranks", &["* [0-3] node1 node2 ..."]);
            assert!(listening_ports(job.0.debugger.id()).is_empty());
            let rank = job.pid_of(3);
            let agent = parent(rank).unwrap();
            job.0.debugger.kill().unwrap();
            eventually("the far rank ended", || !is_alive(rank) && !is_alive(agent));
        }
    });
}

#[test]
#[ignore = "needs root"]
fn ranks_on_other_hosts_are_found_by_mpir_and_by_pmix() {
    on_cluster(|cluster| {
        cluster.start_ssh();
        for (launcher, program) in open_mpis() {
            let mut job = Background::start(&format!("{launcher} -np 3 {program} hang"));
            explain_and_release(&[], &["--job", &job.pid()], &mut job);
        }
    });
}

#[test]
#[ignore = "needs root"]
fn ranks_on_other_hosts_are_found_by_hydras_proxies() {
    on_cluster(|cluster| {
        cluster.start_ssh();
        let ring = Mpi::Hydra.compile("ring.c");
        let hydra = format!("{OVER_TCP} env -u HYDRA_IFACE mpiexec.hydra -hosts node1:1,node2:2");
        let mut job = Background::start(&format!("{hydra} -np 3 {ring} hang"));
        explain_and_release(&[], &["--job", &job.pid()], &mut job);
    });
}

#[test]
#[ignore = "needs root"]
fn a_partition_heals_and_a_killed_node_leaves_the_rest() {
    on_cluster(|cluster| {
        let [first, second] = [0, 1].map(|node| cluster.enter(node));
        let place =
            format!("if [ $RANK -lt 2 ]; then exec {first} \"$@\"; else exec {second} \"$@\"; fi");
        let mut job =
            Prompt::launch(&format!("{} sh -c '{place}' sh", plain_launcher(4)), &tasks());
        job.expect("start", &["Ranks [0-3] hit Temporary breakpoint 1, ..."]);
        cluster.set_cable(1, "down");
        job.expect(
            "break report",
            &["Ranks [2-3] have been silent for 10 s.", "[0-1] Breakpoint 2 at ..."],
        );
        job.expect(
            "bt -merged",
            &["main at ...: ranks [0-1]", "Not shown: [2-3] <silent; last hit ...>"],
        );
        cluster.set_cable(1, "up");
        job.await_line("Ranks [2-3] are heard again.");
        job.expect("continue", &["Ranks [0-3] hit Breakpoint 2, ..."]);
        cluster.kill_node(0);
        job.await_line("Ranks [0-1] are lost: their link has closed.");
        job.expect("print -ranks steps", &["[2-3] = 40", "[0-1] <lost>"]);
        job.expect("continue", &["[3] rank 3 took 40 steps", "Ranks [2-3] exited normally."]);
    });
}

#[test]
#[ignore = "needs root"]
fn one_program_is_debugged_through_real_ssh() {
    on_cluster(|cluster| {
        cluster.start_ssh();
        debug_over_ssh("ssh node2");
    });
}

#[test]
#[ignore = "needs root"]
fn slurm_launches_and_a_hung_step_is_explained() {
    on_cluster(|cluster| {
        cluster.start_slurm();
        let ring = Mpi::Hydra.compile("ring.c");
        // Over TCP, MPICH 4.0 can hang in `MPI_Finalize`, with no debugger too.
        let srun = "env UCX_TLS=self,posix srun --mpi=pmi2 -N 2";
        debug_ring(&mut Prompt::launch(&format!("{srun} -n 4"), &ring));
        abort_ring(&format!("{srun} -n 4"), &ring);

        let mut job = Background::start(&format!("{srun} -n 3 --job-name=hung {ring} hang"));
        job.await_text("stuck", 1);
        let id = shell("squeue --noheader --name=hung --format=%i");
        explain_and_release(&[], &["--slurm-job", id.trim()], &mut job);

        // From within a job's own script, as the manual has it.
        let log = text(cluster.directory.join("batch.log"));
        let script = format!(
            "#!/bin/sh\n{srun} {ring} hang &\nuntil grep -q stuck {log}; do sleep 1; done\n\
             timeout 2 tail --pid=$! -f /dev/null || {} --slurm-job $SLURM_JOB_ID -batch -ex explain\n",
            debugger().display()
        );
        let script = cluster.write("batch", &script);
        Background::start(&format!("sbatch --wait -N 2 -n 3 --output={log} {script}")).await_end();
        let printed = std::fs::read_to_string(log).unwrap();
        assert_lines(
            &printed,
            &["Ranks [0, 2] are in MPI_Allreduce, ...", "Rank 1 has not come to ..."],
        );

        let (is_well, printed) = batch(&["--slurm-job", "999", "-ex", "explain"]);
        assert_lines(&printed, &["Slurm has no running job 999."]);
        assert!(!is_well);
    });
}

#[test]
#[ignore = "needs root"]
fn a_torchrun_on_each_host_is_attached_to() {
    on_cluster(|cluster| {
        cluster.start_ssh();
        let torchrun = tool("TORCHRUN");
        let [script, gate] =
            [source_path("jobs/reduce.py"), cluster.directory.join("gate")].map(text);
        let mut nodes = [0, 1].map(|node| {
            Background::start(&format!(
                "{} {torchrun} --nnodes 2 --node-rank {node} --nproc-per-node 2 --master-addr node1 \
                 {script} {gate}",
                cluster.enter(node)
            ))
        });
        nodes.iter().for_each(|node| node.await_text("waiting", 2));
        let [first, second] =
            [0, 1].map(|node| format!("--job={}:{}", NODES[node], nodes[node].pid()));
        let mut job = Prompt::start(&[], &[&first, &second]);
        assert_lines(&job.0.shown, &["Attached to ranks [0-3]."]);
        let waiting = format!(
            "Ranks [0, 2-3] are in torch.distributed.all_reduce, called from <module> at ...{}.",
            place("reduce.py", "reduce")
        );
        job.await_answer(&["continue &", "interrupt", "explain"], &waiting);
        job.expect("info ranks 1-2", &["* 1 ...node1 ...", "* 2 ...node2 ..."]);
        job.expect("detach", &["Ranks [0-3] were detached."]);
        cluster.write("gate", "");
        for node in &mut nodes {
            assert!(node.await_end());
            assert_eq!(node.printed().matches("total 10").count(), 2);
        }
    });
}

#[test]
#[ignore = "needs root"]
fn torchrun_launches_and_is_attached_to() {
    on_cluster(|cluster| {
        let torchrun = format!("{} --nproc-per-node 3 --no-python", tool("TORCHRUN"));
        let mut job = Prompt::launch(&torchrun, &tasks());
        job.expect("break report", &[]);
        job.expect("run", &["Ranks [0-2] hit Breakpoint 1, report (...) at ..."]);
        job.expect("print -ranks steps", &["[0, 2] = 40", "[1] = 8"]);
        job.expect("continue", &["[1] rank 1 took 8 steps", "Ranks [0-2] exited normally."]);

        let python = tool("TORCHRUN").replace("/bin/torchrun", "/bin/python");
        let [script, gate] =
            [source_path("jobs/reduce.py"), cluster.directory.join("gate")].map(text);
        let waiting = format!(
            "Ranks [0, 2] are in torch.distributed.all_reduce, called from <module> at ...{}.",
            place("reduce.py", "reduce")
        );
        let commands = ["continue &", "interrupt", "explain"];
        let mut hung = Background::start(&format!("{torchrun} {python} {script} {gate}"));
        hung.await_text("waiting", 3);
        Prompt::start(&[], &["--job", &hung.pid()]).await_answer(&commands, &waiting);
        cluster.write("gate", "");
        assert!(hung.await_end());
        assert_eq!(hung.printed().matches("total 6").count(), 3);

        let mut job = Prompt::launch(&torchrun, &python);
        job.expect(
            &format!("run {script} {gate}"),
            &["[...] total 6", "Ranks [0-2] exited normally."],
        );

        let stray = "import ctypes, os, time\nif os.environ['RANK'] != '0': ctypes.string_at(8)\n\
                     time.sleep(600)\n";
        let [stray, core] =
            [cluster.write("stray.py", stray), text(cluster.directory.join("core"))];
        let run = format!("{} run --core={core}", debugger().display());
        let mut crashing = Background::start(&format!("{torchrun} {run} {python} {stray}"));
        assert!(!crashing.await_end());
        assert_lines(&crashing.printed(), &["2\tif os.environ...", "... exitcode  : -11 ..."]);
        assert_lines(
            &batch(&[&python, &format!("{core}.1"), &format!("{core}.2")]).1,
            &[
                "Ranks [1-2] received signal SIGSEGV, ..., called from <module> (...) at ...stray.py:2",
            ],
        );
    });
}
