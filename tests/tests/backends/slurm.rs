//! `submit` and `--backend cluster` under a real Slurm, in a network namespace of its own.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use spraynet_tests::{Finished, Namespace, Sandbox, binary};

use crate::MATRIX;

const STUDY: &str = r#"
fabric.hosts = 8
workload = { name = "<script>", size = "50kB" }
sweep.seed = [1, 2]
case = [{ name = "=1+1" }, { name = "a'; b", workload.file = "a.cm" }]
"#;

/// Were it ever run as a command, there would be a file `oops`.
const ODD: &str = "a'; touch oops; $(touch oops) <script> =1+1 %j\n\"b";

struct Slurm {
    host: Namespace,
    daemons: Child,
    state: Sandbox,
}

impl Slurm {
    fn start() -> Option<Self> {
        if !["slurmctld", "slurmd", "munged"]
            .iter()
            .all(|it| Path::new("/usr/sbin").join(it).exists())
        {
            spraynet_tests::skip("needs Debian's slurm-wlm and munge");
            return None;
        }
        let (host, state) = (Namespace::new()?, Sandbox::new());
        let mut command = host.command("unshare");
        command.args(["--pid", "--kill-child", "--mount-proc", "timeout", "300", "sh", "-c"]);
        command.arg(include_str!("slurm.sh")).current_dir(state.path(""));
        let mut daemons = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(daemons.stdout.take().unwrap()).lines().next();
        let log = |name| fs::read_to_string(state.path(name)).unwrap_or_default();
        assert!(
            line.is_some(),
            "{}",
            ["munged.log", "slurmctld.log", "slurmd.log"].map(log).concat()
        );
        Some(Self { host, daemons, state })
    }

    fn run(&self, sandbox: &Sandbox, program: impl AsRef<Path>, arguments: &[&str]) -> Finished {
        let mut command = self.host.command("timeout");
        command.arg("120").arg(program.as_ref()).args(arguments).current_dir(sandbox.path(""));
        command.env("SLURM_CONF", self.state.path("slurm.conf")).output().unwrap().into()
    }
}

impl Drop for Slurm {
    /// Waiting closes the script's standard input.
    fn drop(&mut self) {
        _ = self.daemons.wait();
    }
}

#[test]
fn slurm_runs_a_sweep_and_real_ranks() {
    let Some(slurm) = Slurm::start() else { return };
    let (sandbox, config) = (Sandbox::new(), format!("{ODD}.toml"));
    sandbox.write(&config, STUDY);
    sandbox.write("a.cm", MATRIX);
    sandbox.spraynet(&["run", &config, "--out", "plain"]).exits(0);
    let submit = |more: &str| {
        let more = Vec::from_iter(more.split(' '));
        slurm.run(&sandbox, binary(), &[&["submit", &config, "--out", ODD], &more[..]].concat())
    };
    let command = |line: &str| {
        let words = Vec::from_iter(line.split(' '));
        slurm.run(&sandbox, words[0], &words[1..]).exits(0).stdout.clone()
    };

    assert!(submit("--dry-run").exits(0).stdout.contains("4 runs in 3 tasks"));
    assert!(!sandbox.path(ODD).exists());
    submit("--partition none").exits(1).says(&["invalid partition", "refused the job array"]);

    // One task never runs, and the config changes while the others wait.
    let held = submit("--shards 9 -p other --time 5 --mem 300M -A lab -- --hold --comment=hello");
    held.exits(0).says(&["leaves 3 of the 4 tasks"]);
    let ids = fs::read_to_string(sandbox.path(ODD).join("slurm/jobs")).unwrap();
    let (array, merge) = ids.split_once('\n').unwrap();
    let queue = command("squeue --noheader --format=%P,%l,%m,%a,%k");
    assert_eq!(queue, "other,5:00,300M,lab,hello\n".repeat(2));
    submit("--wait").exits(2).says(&["still queued", &format!("scancel {array} {merge}")]);
    sandbox.write(&config, "no config");
    fs::remove_file(sandbox.path("a.cm")).unwrap();
    command(&format!("scancel {array}_1"));
    command(&format!("scontrol release {array}_[0,2],{merge}"));
    crate::eventually(|| command("squeue --noheader").is_empty());
    let log =
        fs::read_to_string(sandbox.path(ODD).join(format!("slurm/merge-{merge}.log"))).unwrap();
    assert!(log.contains("3 of 4 runs finished") && log.contains("1-case-1-1-seed2"), "{log}");

    sandbox.write(&config, STUDY);
    sandbox.write("a.cm", MATRIX);
    let finished = submit("--wait --pdf");
    assert!(finished.exits(0).stdout.contains("1 run in 1 task"), "{finished:?}");
    sandbox.results(ODD).has_the_tables_of(&sandbox.results("plain"));
    assert!(sandbox.path(ODD).join("completion.pdf").exists());
    assert!(!sandbox.path("oops").exists());

    sandbox.write("real.toml", "fabric = { hosts = 4, leaves = 2 }\nworkload.size = '1MB'");
    let ranks = ["-n", "4", binary().to_str().unwrap(), "run", "real.toml", "--backend", "cluster"];
    slurm.run(&sandbox, "srun", &ranks).exits(0);
    let run = sandbox.results("results/real").only_run();
    assert_eq!(["backend", "status", "completed"].map(|it| run.text(it)), ["cluster", "ok", "4"]);
}

/// Limits on a user's jobs take Slurm's accounting database, so a script stands in for sbatch.
#[test]
fn an_array_whose_merge_job_is_refused_is_cancelled() {
    let sandbox = Sandbox::new();
    let script = "mkdir bin; cd bin
        printf '#!/bin/sh\\ncase $* in *--array*) echo \"7;c\";; *) echo AssocMaxSubmitJobLimit >&2; exit 1;; esac' >sbatch
        printf '#!/bin/sh\\necho $1 >cancelled' >scancel; chmod +x *";
    assert!(
        Command::new("sh")
            .args(["-ec", script])
            .current_dir(sandbox.path(""))
            .status()
            .unwrap()
            .success()
    );
    let submit = |path| {
        let mut command = sandbox.command(&["submit", "incast"]);
        Finished::from(command.env("PATH", sandbox.path(path)).output().unwrap())
    };
    submit("nothing").exits(2).says(&["cannot start sbatch"]);
    assert!(!sandbox.path("results").exists());
    submit("bin").exits(1).says(&["AssocMaxSubmitJobLimit", "refused the merge job", "--shards"]);
    assert_eq!(fs::read_to_string(sandbox.path("cancelled")).unwrap(), "7\n");
}
