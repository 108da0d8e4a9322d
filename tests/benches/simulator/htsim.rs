//! spraynet and htsim back to back on one core, with REPS, NSCC and trimming.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use spraynet_tests::{Cost, Sandbox};
use spraynet_traces::Action;

use crate::{Measured, measure};

const CONFIG: &str = "fabric = { file = 'case.topo', queue = 'trimming' }\nworkload.file = 'case.cm'\n\
    transport = { lb = 'reps', cc = 'nscc', paths = 64 }";
const FLAGS: &str = "-topo case.topo -tm case.cm -sender_cc_only -sender_cc_algo nscc \
    -load_balancing_algo reps -paths 64 -seed 1 -end 100000 -linkspeed 100000";
const FLOW_BYTES: u64 = 2_000_000;

pub(crate) struct Case {
    pub(crate) name: &'static str,
    /// Of the switches of its fat tree.
    ports: u32,
    /// `None` for a permutation.
    senders: Option<u32>,
    repeats: usize,
}

pub(crate) const CASES: [Case; 4] = [
    Case { name: "incast64_2MB", ports: 8, senders: Some(64), repeats: 9 },
    Case { name: "perm128_2MB", ports: 8, senders: None, repeats: 9 },
    Case { name: "perm1024_2MB", ports: 16, senders: None, repeats: 5 },
    Case { name: "perm8192_2MB", ports: 32, senders: None, repeats: 1 },
];

impl Case {
    /// `folder` has its `.topo` and `.cm` files. Without one, they are made here.
    pub(crate) fn run(
        &self,
        htsim: Option<&Path>,
        folder: Option<&Path>,
    ) -> (Measured, Option<Cost>) {
        let sandbox = Sandbox::new();
        let read = |name: String| {
            let path = folder?.join(name);
            Some(
                std::fs::read_to_string(&path)
                    .unwrap_or_else(|e| panic!("{}: {e}", path.display())),
            )
        };
        sandbox.write(
            "case.topo",
            read(format!("ft{}.topo", self.hosts())).unwrap_or_else(|| self.fat_tree()),
        );
        sandbox
            .write("case.cm", read(format!("{}.cm", self.name)).unwrap_or_else(|| self.matrix()));
        sandbox.write("config.toml", CONFIG);
        let in_turn = |_| {
            let ours = measure(&sandbox, "config.toml", &[], 1);
            let theirs = htsim.map(|htsim| run_htsim(htsim, &sandbox, ours.flows));
            (ours, theirs)
        };
        let best = (0..self.repeats).map(in_turn).reduce(|(a, theirs), (b, again)| {
            (Measured { cost: a.cost.min(b.cost), ..a }, theirs.zip(again).map(|(a, b)| a.min(b)))
        });
        best.expect("it is repeated")
    }

    fn hosts(&self) -> u32 {
        self.ports.pow(3) / 4
    }

    fn fat_tree(&self) -> String {
        let (half, links) = (self.ports / 2, "Downlink_speed_Gbps 100\nDownlink_Latency_ns 1000");
        let mut text = format!("Nodes {}\nTiers 3\nPodsize {}\n", self.hosts(), half * half);
        for tier in 0..2 {
            writeln!(text, "Tier {tier}\n{links}\nRadix_Down {half}\nRadix_Up {half}")
                .expect("in memory");
        }
        text + &format!("Tier 2\n{links}\nRadix_Down {}\n", self.ports)
    }

    fn matrix(&self) -> String {
        let schedule = match self.senders {
            Some(senders) => spraynet_traces::incast(self.hosts(), senders, FLOW_BYTES),
            None => spraynet_traces::permutation(self.hosts(), FLOW_BYTES, 1),
        };
        let schedule = schedule.expect("the case is valid");
        let mut text = format!("Nodes {}\nConnections {}\n", self.hosts(), schedule.flows());
        for src in 0..self.hosts() {
            let mut runner = schedule.runner(src);
            while let Some((_, action)) = runner.poll() {
                if let Action::Send { to, bytes, .. } = action {
                    writeln!(text, "{src}->{to} id {} start 0 size {bytes}", src + 1)
                        .expect("in memory");
                }
            }
        }
        text
    }
}

fn run_htsim(htsim: &Path, sandbox: &Sandbox, flows: f64) -> Cost {
    let cost =
        Cost::of(Command::new(htsim).args(FLAGS.split_whitespace()).current_dir(sandbox.path("")));
    let output = std::fs::read_to_string(sandbox.path("output")).expect("htsim prints text");
    let finished = output.lines().filter(|line| line.contains(" finished at ")).count();
    assert_eq!(finished as f64, flows, "htsim did not finish the flows that spraynet did");
    cost
}
