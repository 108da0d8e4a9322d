//! `explain`, on simulated runs with and without a planted fault, and on public logs.

use serde_json::Value;
use spraynet_tests::{Sandbox, read_csv, shared};

const SERVERS: &str = "fabric = { kind = 'rail', hosts = 2 }\nhost = { preset = 'dgx-h100', ranks = 2 }\n\
    workload = { kind = 'allgather', size = { min = '1KiB', max = '16MiB', factor = 4 } }";
const RACKS: &str = "fabric = { hosts = 4, leaves = 2, spines = 2 }\n\
    workload = { kind = 'alltoall', size = { min = '1KiB', max = '1MiB', factor = 4 } }";

fn explain(sandbox: &Sandbox, arguments: &[&str]) -> Value {
    let done = sandbox.spraynet(&[&["explain", "--json"], arguments].concat());
    serde_json::from_str(&done.exits(0).stdout).expect("JSON")
}

fn alarms(report: &Value) -> Vec<&str> {
    let all = ["tests", "comparisons"].into_iter().flat_map(|key| report[key].as_array().unwrap());
    let findings = all.flat_map(|it| it["findings"].as_array().unwrap());
    findings.filter(|it| it["level"] == "alarm").map(|it| it["kind"].as_str().unwrap()).collect()
}

/// What `run` prints with `sets`, explained by the config without them.
fn explain_run(config: &str, sets: &[&str]) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("healthy.toml", config);
    sandbox.write("run.log", &sandbox.run("healthy.toml", sets).0.exits(0).stdout);
    explain(&sandbox, &["run.log", "--config", "healthy.toml"])
}

/// An all-reduce of two ranks as nccl-tests prints it, with a debug line and its end cut off.
fn nccl_log(hosts: [&str; 2], time_us: impl Fn(f64) -> f64) -> String {
    let mut log = "# Collective test starting: all_reduce_perf\n# nThread 1 nGpus 1\n".to_owned();
    for (rank, host) in hosts.iter().enumerate() {
        log +=
            &format!("#  Rank {rank} Group 0 Pid 1 on {host} device 0 [0x1b] NVIDIA H100 HBM3\n");
    }
    log += "a:1:1 [0] NCCL INFO Connected all rings\n";
    for bytes in (3..31).map(|power| 1_u64 << power) {
        let time = time_us(bytes as f64);
        let cells = format!("{time:.2} {0:.2} {0:.2} 0", bytes as f64 / time / 1e3);
        log += &format!("{bytes} {} float sum -1 {cells} {cells}\n", bytes / 4);
    }
    log + "2147483648 536870912 float sum -1 44"
}

#[test]
fn a_planted_fault_is_found_with_its_size() {
    for (config, plant, kind, setting, planted) in [
        (SERVERS, "host.message_cost=7us", "message-cost", "host.message_cost=", 7.0),
        (SERVERS, "host.nvlink_rate=1GB/s", "nvlink", "host.nvlink_rate=", 1000.0),
        (RACKS, "fault=[{link=host2-leaf1, rate=20Gbps}]", "one-nic", "rate=", 20_000.0),
    ] {
        let report = explain_run(config, &[plant]);
        assert_eq!(alarms(&report), ["slower"], "{plant}");
        let causes = report["tests"][0]["prediction"]["causes"].as_array().unwrap();
        let cause = causes.iter().find(|it| it["kinds"][0] == kind).expect(plant);
        assert_eq!(cause["is_possible"], true, "{plant}: {causes:#?}");
        assert!(causes.iter().filter(|it| it["is_possible"] == true).count() <= 2, "{causes:#?}");
        let (_, value) = cause["settings"][0].as_str().unwrap().split_once(setting).unwrap();
        let value: f64 = value.split(char::is_alphabetic).next().unwrap().parse().unwrap();
        assert!((value / planted - 1.0).abs() < 0.1, "{plant}: {value}");
    }
}

#[test]
fn a_slow_uplink_that_the_balancer_avoids_is_found_by_name() {
    let report = explain_run(RACKS, &["fault=[{link=leaf1-spine1, rate=10Gbps}]"]);
    assert_eq!(alarms(&report), ["slower"]);
    let best = &report["tests"][0]["prediction"]["causes"][0];
    assert_eq!(best["settings"][0], r#"fault=[{link="leaf1-spine1", rate=10000Mbps}]"#);
    assert!(best["text"].as_str().unwrap().contains("only as leaf1-spine1"), "{best:#}");
}

#[test]
fn paths_that_collide_with_another_seed_raise_no_alarm() {
    let config = format!("{RACKS}\ntransport.lb = 'ecmp'\nseed = 2");
    let sandbox = Sandbox::new();
    sandbox.write("healthy.toml", &config);
    let (done, results) = sandbox.run("healthy.toml", &["seed=1"]);
    sandbox.write("run.log", &done.stdout);
    for (log, says) in [("run.log", "may be luck"), (results.folder.to_str().unwrap(), "0.0%")] {
        let report = explain(&sandbox, &[log, "--config", "healthy.toml"]);
        assert_eq!(report["alarms"], 0, "{report:#}");
        assert!(report["tests"][0]["findings"].to_string().contains(says), "{report:#}");
    }
}

#[test]
fn a_real_log_that_ends_midway_may_have_another_protocol() {
    let sandbox = Sandbox::new();
    sandbox.write("pair.toml", SERVERS);
    let log = nccl_log(["a", "b"], |bytes| 18.0 + bytes / 2e3);
    sandbox.write("short.log", log.split("\n524288 ").next().unwrap().to_owned() + "\n");
    let report = explain(&sandbox, &["short.log", "--config", "pair.toml"]);
    let last = report["tests"][0]["sizes"].as_array().unwrap().last().unwrap();
    assert!(last["measured_us"].as_f64().unwrap() > 2.2 * last["predicted_us"].as_f64().unwrap());
    assert!(alarms(&report).is_empty(), "{report:#}");
}

#[test]
fn a_healthy_run_raises_no_alarm_and_has_its_bounds_named() {
    for config in [SERVERS, RACKS] {
        let report = explain_run(config, &["seed=5"]);
        assert_eq!(report["alarms"], 0, "{report:#}");
        let sizes = report["tests"][0]["sizes"].as_array().unwrap();
        assert_eq!(sizes[0]["bound"], "latency");
        assert!(sizes[sizes.len() - 1]["bound"].as_str().unwrap().contains("link"), "{report:#}");
    }
}

#[test]
fn result_folders_are_compared_without_a_config() {
    let sandbox = Sandbox::new();
    let [good, bad] = [&[][..], &["fabric.rate=25Gbps"]].map(|sets| sandbox.simulate(RACKS, sets));
    let [good, bad] = [&good, &bad].map(|results| results.folder.to_str().unwrap());
    assert_eq!(alarms(&explain(&sandbox, &[good, bad])), ["differs"]);
    assert!(alarms(&explain(&sandbox, &[good, good])).is_empty());
}

#[test]
fn a_cut_off_log_is_fitted_drawn_and_compared() {
    let sandbox = Sandbox::new();
    sandbox.write("good.log", nccl_log(["a", "b"], |bytes| 25.0 + bytes / 48e3));
    sandbox.write("<bad>.log", nccl_log(["a", "c"], |bytes| 25.0 + bytes / 3e3));
    sandbox.write("empty.log", "# nThread 1 nGpus 1\n");
    let arguments = ["explain", "good.log", "<bad>.log", "empty.log", "--out", "out"];
    let done = sandbox.spraynet(&arguments);
    done.exits(0).says(&["cut off after", "this log is left out"]);
    let text = done.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        "Latency 25.0 µs. Bus bandwidth 48.0 GB/s",
        "one NIC of 400 Gb/s",
        "typical of TCP",
        "Only the slower one has c.",
        "$ mpirun -np 2 -N 1 -x NCCL_DEBUG=INFO all_reduce_perf",
    ] {
        assert!(text.contains(part), "{part}: {text}");
    }
    let rows = read_csv(&sandbox.path("out/sizes.csv"));
    assert_eq!((rows.len(), rows[0].text("bound")), (56, "latency"));
    let figure = std::fs::read_to_string(sandbox.path("out/compared-0-allreduce.svg")).unwrap();
    assert!(
        figure.contains("&lt;bad&gt;.log") && sandbox.path("out/test-1-allreduce.svg").exists()
    );

    sandbox.spraynet(&arguments).exits(2).says(&["--force"]);
    sandbox.spraynet(&["explain", "good.log", "--out", "out", "--force"]).exits(0);
    assert!(!sandbox.path("out/test-1-allreduce.svg").exists());
}

#[test]
fn a_log_without_a_usable_row_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("empty.log", "# nThread 1 nGpus 1\na:1:1 [0] NCCL WARN Connect failed\n");
    sandbox.spraynet(&["explain", "empty.log"]).exits(2).says(&["empty.log", "no usable row"]);
    assert!(!sandbox.path("results").exists());
}

#[test]
fn public_logs_raise_only_the_alarms_that_they_deserve() {
    let Some(samples) = shared("samples") else { return };
    let sandbox = Sandbox::new();
    let folders = ["nccl-tests", "perftest", "puzzles"].map(|it| samples.join(it).read_dir());
    let logs = folders.into_iter().flatten().flatten().map(|entry| entry.unwrap().path());
    for log in logs.filter(|path| path.extension().is_some_and(|end| end != "xml")) {
        let expected: &[&str] = match log.file_stem().unwrap().to_str().unwrap() {
            // Its authors ran it over TCP.
            "a100_polaris_8node_allgather" => &["tcp"],
            // Its broadcast of 2 KiB takes six times as long as those of 1 and 4.
            "imb_mpi1_full_internode" => &["cliff"],
            "imb_alltoall_cut_off" => &["spread"],
            _ => &[],
        };
        let report = explain(&sandbox, &[log.to_str().unwrap()]);
        assert_eq!(alarms(&report), expected, "{}", log.display());
    }
}
