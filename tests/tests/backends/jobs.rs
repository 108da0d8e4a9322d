//! Several jobs, and flows that start by the clock, on real packets.

use spraynet_tests::{Results, Row, read_csv};

use crate::{emulate, sandbox};

/// The jobs overlap on hosts 1 and 2, and the background is on all.
pub(crate) const JOBS: &str = r#"
fabric = { hosts = 4, leaves = 2, spines = 2, rate = "100Mbps", queue = "droptail" }
transport = { lb = "p2c-rtt", cc = "cubic", paths = 16 }

[[workload]]
name = "ring"
kind = "allreduce"
hosts = "2,1,0"
size = "300kB"
start = "40ms"
transport = { lb = "ecmp", mtu = 1024 }

[[workload]]
name = "calls"
kind = "poisson"
hosts = "1-3"
size = "10kB"
load = 0.1
duration = "100ms"
warmup = "0s"

[[workload]]
name = "noise"
kind = "incast"
size = "3kB"
period = "20ms"
background = true
"#;

/// The flows of [`JOBS`] are those of the simulator, and each job is counted by itself.
pub(crate) fn assert_as_simulated(real: &Results, simulated: &Results) {
    let flows = |results: &Results| {
        let flows = results.table(&results.only_run(), "flows.csv").into_iter();
        let key =
            |flow: Row| ["job", "src_host", "dst_host", "bytes"].map(|it| flow.text(it).to_owned());
        let mut keys: Vec<_> = flows.filter(|flow| flow.text("job") != "noise").map(key).collect();
        keys.sort();
        keys
    };
    assert_eq!(flows(real), flows(simulated));
    let [ring, calls, noise] = read_csv(&real.folder.join("jobs.csv")).try_into().unwrap();
    assert_eq!([&ring, &calls].map(|job| job.text("lb")), ["ecmp", "p2c-rtt"]);
    assert_eq!(ring.number("data_packets"), 12.0 * 98.0);
    assert!(calls.number("completed") > 10.0 && noise.number("completed") >= 3.0);
    let rows = real.table(&real.only_run(), "flows.csv");
    assert!(rows.iter().all(|it| it.text("job") != "ring" || it.number("start_us") >= 40e3));
}

#[test]
fn emulated_jobs_share_hosts() {
    let Some(sandbox) = sandbox() else { return };
    assert_as_simulated(&emulate(&sandbox, JOBS, &[]), &sandbox.simulate(JOBS, &[]));
}
