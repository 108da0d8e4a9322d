//! `SPRAYNET_STATS_DIR`, from two ranks to the report.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;
use spraynet_tests::{Results, Sandbox, read_csv};

use crate::job::{ABIS, Rank, run};

/// A folder for statistics, in a sandbox where the report can be made.
struct Stats {
    sandbox: Sandbox,
    path: String,
}

impl Stats {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        Self { path: sandbox.path("stats").display().to_string(), sandbox }
    }

    fn rank(&self, rank: &'static str) -> Rank<'_> {
        Rank::new().with("SPRAYNET_STATS_DIR", &self.path).with("RANK", rank)
    }

    /// Each process's folder and summary, by name.
    fn processes(&self) -> Vec<(PathBuf, Value)> {
        let entries = fs::read_dir(&self.path).unwrap();
        let mut folders: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        folders.sort();
        let summary = |folder: &PathBuf| fs::read(folder.join("summary.json")).unwrap();
        folders
            .iter()
            .map(|it| (it.clone(), serde_json::from_slice(&summary(it)).unwrap()))
            .collect()
    }
}

#[test]
fn each_rank_writes_its_paths_and_the_report_shows_the_dead_one() {
    for abi in ABIS {
        let stats = Stats::new();
        let config = "[transport]\nlb = 'oblivious'\npaths = 8";
        let harmed = stats.rank("0").config(config).faults("dead_paths = 0.1");
        run([&harmed, &stats.rank("1").config(config)], abi, "stream");

        let processes = stats.processes();
        assert_eq!(processes.len(), 2);
        for (rank, (folder, summary)) in processes.iter().enumerate() {
            assert_eq!([&summary["status"], &summary["lb"]], ["ok", "oblivious"]);
            assert!(summary["datapath"]["modes"][0].as_str().unwrap().starts_with("udp"));
            assert_eq!(summary["process"]["interfaces"][0], "lo");
            let [totals, series] =
                ["paths.csv", "path_series.csv"].map(|it| read_csv(&folder.join(it)));
            let peer = &processes[1 - rank].1["process"];
            let peer =
                format!("{} pid {} at 127.0.0.1", peer["host"].as_str().unwrap(), peer["pid"]);
            assert_eq!(
                (totals[0].number("dst"), totals[0].text("peer")),
                (1.0 - rank as f64, &*peer)
            );
            let [all, binned] = [&totals, &series]
                .map(|rows| rows.iter().map(|it| it.number("bytes")).sum::<f64>());
            assert!(all == binned && all > 7e6, "{all} and {binned}");
            assert!(summary["process"]["sent_bytes"].as_f64().unwrap() > 7e6);
            // The rank with the dead path is busy for long enough to be read.
            let published = read_csv(&folder.join("published.csv"));
            assert!(rank == 1 || published.iter().any(|it| it.text("name") == "window_bytes"));
            let silent = totals.iter().filter(|path| path.text("rtt_us").is_empty());
            let silent: Vec<_> =
                silent.map(|it| (it.text("path"), it.number("retransmits") > 0.0)).collect();
            assert_eq!(silent.contains(&("0", true)), rank == 0, "{totals:?}");
        }

        stats.sandbox.spraynet(&["report", "stats", "--out", "out"]).exits(0);
        assert_eq!(Results::at(stats.sandbox.path("out")).runs()[1].text("backend"), "nccl");
        let page = fs::read_to_string(stats.sandbox.path("out/report.html")).unwrap();
        for part in ["2 processes on 1 host", "rank 0 → 1", "rank 1 → 0", "Resends on"] {
            assert!(page.contains(part), "{part}");
        }
    }
}

#[test]
fn a_process_that_exits_or_is_killed_leaves_its_record() {
    let stats = Stats::new();
    run([&stats.rank("0"), &stats.rank("1")], "v11", "exit-while-sending");
    let (folder, summary) = &stats.processes()[0];
    assert_eq!(summary["process"]["is_running"], false);
    let paths = read_csv(&folder.join("paths.csv"));
    assert!(paths.iter().map(|path| path.number("bytes")).sum::<f64>() >= 200_000.0);

    let stats = Stats::new();
    let ranks = ["0", "1"].map(|rank| stats.rank(rank).config("[transport]\npeer_timeout = '2s'"));
    run([&ranks[0], &ranks[1].clone().expect_killed()], "v11", "killed");
    let statuses: Vec<_> = stats.processes().into_iter().map(|it| it.1["status"].clone()).collect();
    assert_eq!(statuses, ["failed", "partial"]);
    stats.sandbox.spraynet(&["report", "stats"]).exits(0);
}

#[test]
fn the_cap_is_reported() {
    let stats = Stats::new();
    let rank = stats.rank("no launcher's").with("SPRAYNET_STATS_CONNECTIONS", "2");
    run([&rank, &rank], "v11", "communicators");
    for (folder, summary) in stats.processes() {
        assert!(summary["warnings"][0].as_str().unwrap().contains("2 of the 3 connections"));
        assert_eq!(read_csv(&folder.join("paths.csv"))[0].text("src"), "");
    }
    let rank = rank.with("SPRAYNET_STATS_CONNECTIONS", "many");
    rank.describe("v11").says(&["SPRAYNET_STATS_CONNECTIONS is `many`"]);
}

#[test]
fn a_folder_that_cannot_be_made_is_a_warning() {
    let stats = Stats::new();
    stats.sandbox.write("stats", "a file");
    for log in stats.rank("0").passes("stream") {
        log.says(&["WARN", &stats.path, "goes on without statistics"]);
    }
}

#[test]
fn rounds_of_loading_leak_no_thread_and_share_no_folder() {
    let stats = Stats::new();
    run([&stats.rank("0"), &stats.rank("0")], "v6", "rounds");
    let processes = stats.processes();
    assert!(processes.len() >= 200, "{}", processes.len());
    assert!(processes.iter().all(|(_, summary)| summary["status"] == "ok"));
}

#[test]
fn a_rank_records_and_the_command_replays_it() {
    let sandbox = Sandbox::new();
    let folder = sandbox.path("recordings").display().to_string();
    let ranks = ["0", "1"].map(|rank| {
        let only = "[datapath.record]\nranks = [0]";
        Rank::new().with("SPRAYNET_RECORD_DIR", &folder).with("RANK", rank).config(only)
    });
    run(ranks.each_ref(), ABIS[0], "stream");
    let replayed = sandbox.spraynet(&["replay", "recordings/rank0-1.rec"]);
    assert!(replayed.exits(0).stdout.contains("connection 1 with"), "{}", replayed.stdout);
    assert!(!sandbox.path("recordings/rank1-1.rec").exists());
}
