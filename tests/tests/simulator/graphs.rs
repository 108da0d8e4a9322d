//! Fabrics of any shape: random graphs with random features, and ns-3's files.

use std::fmt::Write;
use std::sync::Arc;

use serde_json::json;
use spraynet_sim::topology::parse_edge_list;
use spraynet_sim::{
    Direction, Effect, Ending, Fabric, Fault, Flap, Job, QueueKind, Routing, RoutingKind, Scenario,
    SharedBuffer, Switching,
};
use spraynet_tests::{Sandbox, shared};
use spraynet_transport::units::{Bytes, Duration, Rate};
use spraynet_transport::{Profile, Rng, Settings};

use crate::engine::{RATES, pick, run};

const SENDERS: u32 = 100;

/// A tree of switches, with more links at random, and hosts anywhere.
fn random_edges(senders: u32, rng: &mut Rng) -> String {
    let switches = 1 + rng.below(12);
    let mut ends: Vec<_> = (1..switches).map(|it| (format!("s{it}"), rng.below(it))).collect();
    for _ in 0..rng.below(3 * switches) {
        let [a, b] = [(); 2].map(|()| rng.below(switches));
        ends.extend((a != b).then(|| (format!("s{a}"), b)));
    }
    ends.extend((0..=senders).map(|host| (format!("h{host}"), rng.below(switches))));
    let mut text: String = (0..=senders).map(|host| format!("hosts h{host}\n")).collect();
    for (node, switch) in ends {
        let (rate, latency) = (pick(rng, &RATES), pick(rng, &["200ns", "1us", "5us"]));
        writeln!(text, "{node} s{switch} {rate} {latency}").unwrap();
    }
    text
}

pub(crate) fn random_incast(seed: u64) -> Scenario {
    random_incast_of(SENDERS, seed)
}

pub(crate) fn random_incast_of(senders: u32, seed: u64) -> Scenario {
    use RoutingKind::*;
    let rng = &mut Rng::new(seed);
    let topology = Arc::new(parse_edge_list(&random_edges(senders, rng)).unwrap());
    let shared = SharedBuffer { size: Bytes(100_000), alpha: pick(rng, &[0.125, 1.0, 8.0]) };
    let switching = Switching {
        queue: pick(rng, &[QueueKind::Droptail, QueueKind::Ecn, QueueKind::Trimming]),
        buffer: pick(rng, &[None, Some(Bytes(4200)), Some(Bytes(30_000))]),
        shared: rng.chance(0.3).then_some(shared),
        ecn: None,
        pfc: rng.chance(0.5),
        routing: Routing {
            kind: pick(rng, &[Hash, Adaptive, Drill, LetFlow, Conga]),
            flowlet_gap: pick(rng, &[None, Some(Duration::from_micros(2))]),
            ..Routing::default()
        },
        flow_cap: rng.chance(0.25).then_some(Rate::from_gbps(5)),
        path_loss: pick(rng, &[0.0, 0.0, 0.0, 0.003]),
    };
    let mtu = pick(rng, &[1024, 4096, 4096]);
    let fabric = Fabric::new(topology.clone(), switching, mtu).unwrap();
    let with_marks = usize::from(switching.queue != QueueKind::Droptail);
    let settings: Settings = serde_json::from_value(json!({
        "lb": pick(rng, &["ecmp", "oblivious", "reps"][..2 + with_marks]),
        "cc": pick(rng, &["none", "cubic", "hpcc", "dcqcn", "nscc"][..3 + 2 * with_marks]),
        "mtu": mtu,
    }))
    .unwrap();
    let profile = Profile::new(&settings, &spraynet_policies::registry(), fabric.network());

    let effects = [
        Effect::Down { reroute: None },
        Effect::Down { reroute: Some(Duration::from_micros(5)) },
        Effect::Rate(Rate::from_gbps(1)),
        Effect::Rate(Rate::from_gbps(800)),
    ];
    let schedule = spraynet_traces::incast(senders + 1, senders, rng.below(60_000)).unwrap();
    let fault = |_| {
        let [at, length, period] = [rng.below(50), 7, 23].map(Duration::from_micros);
        let links = (0..topology.links().len() as u32).filter(|_| rng.chance(0.1)).collect();
        Fault {
            links,
            direction: pick(rng, &[Direction::Both, Direction::Up, Direction::Down]),
            at,
            until: Some(at + Duration::from_micros(1 + rng.below(500))),
            flap: rng.chance(0.5).then_some(Flap { period, length }),
            effect: pick(rng, &effects),
        }
    };
    Scenario {
        faults: (0..seed % 3).map(fault).collect(),
        fabric,
        jobs: vec![Job::new(schedule, (0..=senders).collect(), Arc::new(profile.unwrap()))],
        seed,
        server: None,
        watched_connections: 2,
        threads: 1,
    }
}

/// A run that does not conserve its packets ends with a problem that says so.
#[test]
fn an_incast_on_any_graph_finishes_and_with_pfc_loses_nothing() {
    let mut paused = 0;
    for seed in 0..55 {
        let scenario = random_incast(seed);
        let Switching { pfc, path_loss, .. } = scenario.fabric.switching();
        let is_cut = scenario.faults.iter().any(|it| matches!(it.effect, Effect::Down { .. }));
        let (flows, outcome) = run(scenario);
        assert_eq!((outcome.ending, &outcome.problems), (Ending::Done, &vec![]), "seed {seed}");
        assert_eq!(flows.len(), SENDERS as usize);
        if pfc && path_loss == 0.0 && !is_cut {
            assert_eq!(outcome.drops + outcome.trims, 0, "seed {seed}");
            paused += u32::from(outcome.links.iter().any(|link| link.paused > Duration::ZERO));
        }
    }
    assert!(paused > 3, "{paused}");
}

#[test]
fn a_fault_finds_the_links_of_a_file_by_name_and_a_link_loses_what_the_file_says() {
    let sandbox = Sandbox::new();
    let edges = "a left 100Gbps 1us\nb right 100Gbps 1us\nleft north 100Gbps 1us\n\
                 north right 100Gbps 1us 0.1\nleft south 100Gbps 1us\nsouth right 100Gbps 1us";
    sandbox.write("net", edges);
    let config = "fabric.file = 'net'\nworkload = { kind = 'bisection', size = '8MB' }\n\
                  transport = { lb = 'reps', cc = 'nscc' }\n\
                  fault = { link = 'South-left', down = true, reroute = '0s' }";
    let results = sandbox.simulate(config, &[]);
    let run = results.only_run();
    let link = |from, to, column| crate::link(&results, &run, [from, to]).number(column);
    assert_eq!((link("left", "south", "bytes"), link("left", "north", "uplink_tier")), (0.0, 1.0));
    let packets = run.number("data_packets") + run.number("retransmits");
    crate::assert_near(link("north", "right", "drops") / packets, 0.1, 0.25);
}

#[test]
fn the_gpus_of_a_simai_topology_talk_over_its_nvlinks() {
    let sandbox = Sandbox::new();
    let gpu = |n| format!("{n} {} 800Gbps 0.01ms 0\n{n} 6 100Gbps 1us 0\n", 4 + n / 2);
    sandbox.write("net", format!("7 2 2 1 8 H100\n4 5 6\n{}", (0..4).map(gpu).collect::<String>()));
    sandbox.write("flows.cm", crate::matrix(4, &[(0, 1, 10_000_000), (3, 1, 10_000_000)]));
    let config = "fabric.file = 'net'\nworkload.file = 'flows.cm'";
    let results = sandbox.simulate(config, &[]);
    let flows = results.table(&results.only_run(), "flows.csv");
    let fct = |src| flows.iter().find(|flow| flow.text("src") == src).unwrap().number("fct_us");
    crate::assert_near(fct("0"), 100.0 + 20.0, 0.01);
    crate::assert_near(fct("3"), 815.0, 0.1);
    sandbox.run_text(config, &["host.ranks=1"]).0.exits(2).says(&["servers have 2 NICs"]);
}

#[test]
fn an_ns3_flow_file_names_hosts_by_their_ids_in_the_topology() {
    let sandbox = Sandbox::new();
    sandbox.write("net", "4 1 3\n1\n0 1 1Gbps 1us 0\n2 1 1Gbps 1us 0\n3 1 1Gbps 1us 0\n");
    sandbox.write("flows", "1\n3 2 3 100 5000 2\n");
    let results = sandbox.simulate("fabric.file = 'net'\nworkload.file = 'flows'", &[]);
    let flow = &results.table(&results.only_run(), "flows.csv")[0];
    assert_eq!((flow.text("src_host"), flow.text("dst_host")), ("2", "1"));
}

#[test]
fn every_ns3_topology_is_inspected_and_carries_a_workload() {
    let Some(folder) = shared("samples/ns3") else { return };
    // Hosts, switches, links and ranks, from each header.
    let files = [
        ("conweave_fat_k4_100G_OS2_topology.txt", [32, 20, 64], 32),
        ("conweave_leaf_spine_128_100G_OS2_topology.txt", [128, 16, 192], 128),
        ("hpcc_fat_topology.txt", [320, 56, 480], 320),
        ("hpcc_topology.txt", [65, 1, 65], 65),
        ("simai_Rail_Opti_SingleToR_128gpu_8gps_200Gbps_H20", [2, 72, 544], 16),
        ("simai_Rail_Opti_SingleToR_16g_8gps_200Gbps_H20", [2, 16, 96], 16),
        ("simai_Spectrum-X_128g_8gps_400Gbps_A100", [16, 72, 768], 128),
    ];
    for (name, sizes, ranks) in files {
        let (sandbox, path) = (Sandbox::new(), folder.join(name));
        let inspected = sandbox.spraynet(&["inspect", path.to_str().unwrap(), "--json"]);
        let facts: serde_json::Value = serde_json::from_str(&inspected.exits(0).stdout).unwrap();
        assert_eq!(["hosts", "switches", "links"].map(|key| facts[key].clone()), sizes, "{name}");
        let file = format!("fabric.file={}", path.display());
        let run = sandbox.simulate("workload.size = '10kB'", &[&file]).only_run();
        assert_eq!(run.number("completed"), f64::from(ranks), "{name}");
    }
}
