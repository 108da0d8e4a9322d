//! `--backend cluster` under Open MPI, and with the variables of the other launchers.

use std::fs;
use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use spraynet_tests::{Finished, Namespace, Pair, Results, Sandbox, binary};

use crate::jobs::{JOBS, assert_as_simulated};
use crate::{MATRIX, arguments, eventually, finish, link};

const CONFIG: &str = "fabric = { hosts = 4, leaves = 2 }\nworkload.size = '3MB'";

fn start(at: &Namespace, sandbox: &Sandbox, rank: u32, variables: &str, sets: &[&str]) -> Child {
    sandbox.write("config.toml", CONFIG);
    start_config("config.toml", at, sandbox, rank, variables, sets)
}

/// Only rank 0 has the files. The others start in an empty folder.
fn start_config(
    config: &str,
    at: &Namespace,
    sandbox: &Sandbox,
    rank: u32,
    variables: &str,
    sets: &[&str],
) -> Child {
    let folder = sandbox.path(if rank == 0 { "" } else { "elsewhere" });
    fs::create_dir_all(&folder).unwrap();
    let variables = variables.replace('#', &rank.to_string());
    let mut command = at.command(binary());
    command.args(arguments(config, "cluster", sets)).current_dir(folder);
    command.envs(variables.split(' ').filter_map(|pair| pair.split_once('=')));
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn end(rank: Child) -> Finished {
    rank.wait_with_output().unwrap().into()
}

const TORCHRUN: &str = "RANK=# WORLD_SIZE=4 MASTER_ADDR=localhost MASTER_PORT=29500";

#[test]
fn mpirun_runs_a_sweep_and_rank_0_gathers_the_tables() {
    let Some(host) = Namespace::new() else { return };
    if host.enter(|| std::process::Command::new("mpirun").arg("-V").output().is_err()) {
        return spraynet_tests::skip("needs Open MPI");
    }
    let sandbox = Sandbox::new();
    sandbox.write("config.toml", CONFIG);
    let mpirun = |ranks, sets: &[&str]| {
        let mut command = host.command("mpirun");
        command
            .args("--allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo -n".split(' '));
        command.arg(ranks).arg(binary()).args(arguments("config.toml", "cluster", sets));
        command.current_dir(sandbox.path(""));
        finish(command)
    };
    let finished = mpirun("4", &["workload.kind=allreduce", "sweep.datapath.io=[udp,tcp]"]);
    assert_eq!(finished.exits(0).stdout.matches("Report:").count(), 1);
    let results = Results::at(sandbox.path("out"));
    assert_eq!(results.runs().len(), 2);
    for run in results.runs() {
        assert_eq!((run.text("backend"), run.text("completed")), ("cluster", run.text("flows")));
        let datapath = &results.json(&run, "summary.json")["datapath"];
        assert_eq!(datapath["modes"][0], run.text("datapath.io"));
        assert_eq!(datapath["verified_bytes"], 2 * 3 * 3_000_000);
    }
    mpirun("2", &[]).exits(2).says(&["has 4 ranks, and the launcher started 2", "hosts=0-1"]);
}

#[test]
fn jobs_that_share_hosts_take_a_process_for_each_host() {
    let Some(host) = Namespace::new() else { return };
    let sandbox = Sandbox::new();
    sandbox.write("jobs.toml", JOBS);
    let rank = |rank| start_config("jobs.toml", &host, &sandbox, rank, TORCHRUN, &[]);
    for rank in [0, 1, 2, 3].map(rank) {
        end(rank).exits(0);
    }
    assert_as_simulated(&Results::at(sandbox.path("out")), &sandbox.simulate(JOBS, &[]));
}

#[test]
fn srun_on_two_hosts_that_share_no_files() {
    let Some(pair) = Pair::new(1, 1500) else { return };
    let sandbox = Sandbox::new();
    sandbox.write("a.cm", MATRIX);
    let variables = "SLURM_PROCID=# SLURM_STEP_NUM_TASKS=5 SLURM_STEP_TASKS_PER_NODE=3,2 \
                     SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NODELIST=10.77.0.[1-2]";
    let rank = |rank| {
        start(&pair.sides[rank as usize % 2], &sandbox, rank, variables, &["workload.file=a.cm"])
    };
    let ranks: Vec<_> = (0..5).map(rank).collect::<Vec<_>>().into_iter().map(end).collect();
    ranks[0].exits(0).says(&["the others stay idle"]);
    ranks[1..].iter().for_each(|rank| assert_eq!(rank.exits(0).stdout, ""));
    let results = Results::at(sandbox.path("out"));
    let run = results.only_run();
    assert_eq!((run.text("status"), run.text("completed")), ("ok", "5"));
    assert_eq!(results.json(&run, "config.json")["transport"]["mtu"], "1.408kB");
    assert!(link(&results, &run, ["host2", "leaf1"], "bytes") > 2.1e6);
    assert_eq!(fs::read_dir(sandbox.path("elsewhere")).unwrap().count(), 0);
}

#[test]
fn a_missing_rank_is_named_and_another_job_cannot_take_its_place() {
    let Some(host) = Namespace::new() else { return };
    let sandbox = Sandbox::new();
    let rank = |rank, job: &str| {
        let variables = format!(
            "{TORCHRUN} TORCHELASTIC_RUN_ID={job} SPRAYNET_LEADER=127.0.0.1:7000 SPRAYNET_JOIN_TIMEOUT=4s"
        );
        start(&host, &sandbox, rank, &variables, &[])
    };
    let (ours, theirs) = ([0, 1, 3].map(|number| rank(number, "ours")), rank(2, "theirs"));
    end(theirs).exits(1).says(&["another job"]);
    for rank in ours {
        end(rank).exits(1).says(&["rank 2 of 4 did not join within 4s"]);
    }
    assert!(!sandbox.path("out").exists());
}

#[test]
fn a_signal_to_any_rank_ends_the_job_with_its_tables() {
    for (signal, status, words) in [
        (Signal::SIGTERM, "partial", "interrupted"),
        (Signal::SIGKILL, "failed", "rank 2 has left"),
    ] {
        let Some(host) = Namespace::new() else { return };
        let (sandbox, sets) = (Sandbox::new(), ["workload.size=1GB", "datapath.rate=100Mbps"]);
        let [first, second, third, fourth] =
            [0, 1, 2, 3].map(|rank| start(&host, &sandbox, rank, TORCHRUN, &sets));
        let sent = "awk '/lo:/ { print $2 }' /proc/net/dev";
        eventually(|| host.run(sent).trim().parse::<u64>().unwrap() > 2_000_000);
        kill(Pid::from_raw(third.id() as i32), signal).unwrap();
        end(first).exits(1).says(&[words]);
        for rank in [second, fourth] {
            end(rank).exits(0);
        }
        end(third);
        assert_eq!(Results::at(sandbox.path("out")).only_run().text("status"), status);
    }
}

#[test]
fn what_a_cluster_cannot_do_is_refused() {
    let Some(host) = Namespace::new() else { return };
    let sandbox = Sandbox::new();
    for (set, code, words) in [
        ("fabric.path_loss=0.1", 2, "use --backend emu"),
        ("fabric.queue=trimming", 2, "only the simulator"),
        ("datapath.interfaces=nothing9", 1, "nothing9"),
    ] {
        let [first, others @ ..] =
            [0, 1, 2, 3].map(|rank| start(&host, &sandbox, rank, TORCHRUN, &[set]));
        end(first).exits(code).says(&[words]);
        others.map(end).iter().for_each(|rank| assert_eq!(rank.exits(0).stderr, ""));
    }
    end(start(&host, &sandbox, 0, "", &[])).exits(2).says(&["mpirun, srun or torchrun"]);
}

#[test]
fn collectives_and_their_sizes_send_what_they_do_in_the_simulator() {
    let Some(host) = Namespace::new() else { return };
    for workload in [
        "workload={kind=allreduce, algorithm=tree, protocol=ll128, size=[0, 1MB]}",
        "workload={kind=training, model={layers=2, hidden=64}, sequence=64, parallel={pipeline=2, expert=2}}",
    ] {
        let sandbox = Sandbox::new();
        let ranks = [0, 1, 2, 3].map(|rank| start(&host, &sandbox, rank, TORCHRUN, &[workload]));
        ranks.map(end).iter().for_each(|rank| _ = rank.exits(0));
        let (real, simulated) = (Results::at(sandbox.path("out")), Sandbox::new());
        let simulated = simulated.simulate(CONFIG, &[workload]);
        let sent = |results: &Results| {
            let flows = results.table(&results.only_run(), "flows.csv");
            let mut sent: Vec<_> = flows
                .iter()
                .map(|it| ["src", "dst", "bytes"].map(|c| it.number(c) as u64))
                .collect();
            sent.sort_unstable();
            sent
        };
        assert_eq!(sent(&real), sent(&simulated));
        let verified = &real.json(&real.only_run(), "summary.json")["datapath"]["verified_bytes"];
        assert_eq!(*verified, sent(&real).iter().map(|flow| flow[2]).sum::<u64>());
    }
}
