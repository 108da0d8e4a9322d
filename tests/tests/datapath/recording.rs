//! What an engine records replays to the same decisions.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use spraynet_datapath::recording::{Ending, Owner, Recording, Replay};
use spraynet_datapath::{Builder, Engine, Faults};
use spraynet_tests::Sandbox;
use spraynet_transport::policy::{Context, Definition, LoadBalancer, NoParameters, PathId, Signal};
use spraynet_transport::{Kind, Profile, Registry};

use crate::support::*;

fn recording<'a>(builder: Builder<'a>, sandbox: &Sandbox, limit: &str) -> Builder<'a> {
    let record = json!({ "dir": sandbox.path("recordings"), "limit": limit });
    builder.datapath(
        &serde_json::from_value(json!({ "record": record, "interfaces": "=lo" })).unwrap(),
    )
}

fn file(engine: &Engine) -> PathBuf {
    engine.description().recording.clone().unwrap()
}

fn replay(path: &Path, registry: &Registry) -> Replay {
    let recording = Recording::open(path).unwrap();
    let profile = Profile::new(&recording.header.asked, registry, recording.header.network);
    recording.replay(profile.unwrap(), None).unwrap()
}

/// Two connections between two engines, with loss. Gives the files once the engines have stopped.
fn record(builder: Builder) -> [PathBuf; 2] {
    let faults = Faults { loss: 0.03, reordering: 0.05, duplication: 0.02, ..Faults::default() };
    let engines = [1, 2]
        .map(|seed| builder.clone().faults(Faults { seed, ..faults.clone() }).open().unwrap());
    let both = [(); 2].map(|()| Ends::between(engines.clone()));
    both.iter().cycle().take(3).for_each(|ends| ends.exchange(&[0, 1000, 150_000]));
    engines.each_ref().map(file)
}

fn transport() -> Value {
    json!({ "mtu": 1408 })
}

#[test]
fn every_policy_replays_to_the_same_decisions_without_its_payload() {
    let (registry, sandbox) = (spraynet_policies::registry(), Sandbox::new());
    for policy in registry.describe().iter().filter(|it| !it.needs.contains(&Signal::Telemetry)) {
        let mut transport = transport();
        transport[policy.kind.key()] = policy.name.into();
        if policy.kind == Kind::Credit {
            transport["cc"] = "none".into();
        }
        for path in record(recording(builder(transport), &sandbox, "10MB")) {
            let Replay { ending, counters, connections, .. } = replay(&path, &registry);
            assert_eq!((ending, connections.len()), (Ending::Whole, 2), "{}", policy.name);
            assert_eq!(counters.data_packets, 3 * (1 + 1 + 107));
            let (bytes, payload) = (fs::read(&path).unwrap(), message(1, 1000));
            assert!(!bytes.windows(8).any(|window| window == &payload[..8]));
        }
    }
}

/// Counts the picks of all connections of its endpoint. From the hundredth on it adds `SHIFT` to
/// their paths, or else panics.
struct Counting<const SHIFT: u16>;

const PANIC: u16 = u16::MAX;

impl<const SHIFT: u16> LoadBalancer for Counting<SHIFT> {
    fn pick(&mut self, cx: &mut Context) -> PathId {
        let picks = cx.endpoint_state::<u16>();
        *picks += 1;
        let shift = if *picks < 100 { 0 } else { SHIFT };
        assert_ne!(shift, PANIC, "on purpose");
        PathId((*picks + shift) % 16)
    }
}

fn counting<const SHIFT: u16>() -> Registry {
    let mut registry = spraynet_policies::registry();
    registry.add(Definition::balancer("counting", "", |_: &NoParameters, _| Counting::<SHIFT>));
    registry
}

fn with_counting<'a>(registry: &'a Registry, sandbox: &Sandbox) -> Builder<'a> {
    let transport =
        json!({ "lb": "counting", "mtu": 1408, "paths": 16, "burst": 1, "quarantine": false });
    let builder = Engine::builder(registry).transport(&serde_json::from_value(transport).unwrap());
    recording(builder, sandbox, "10MB")
}

#[test]
fn shared_state_replays_and_an_edit_is_found_at_its_first_decision() {
    let (registry, sandbox) = (counting::<0>(), Sandbox::new());
    let [path, _] = record(with_counting(&registry, &sandbox));
    assert_eq!(replay(&path, &registry).ending, Ending::Whole);

    let Replay { ending, counters, .. } = replay(&path, &counting::<1>());
    let Ending::Differs(difference) = ending else { panic!("{ending:?}") };
    assert_eq!(counters.data_packets + counters.retransmits, 100);
    assert!(difference.recorded.contains("on path 4 "), "{difference:?}");
    assert!(difference.replayed.contains("on path 5 "), "{difference:?}");
}

#[test]
fn the_input_that_made_a_policy_panic_is_the_last() {
    let (registry, sandbox) = (counting::<PANIC>(), Sandbox::new());
    let ends = Ends::new(with_counting(&registry, &sandbox));
    let _receive = ends.far.receive(vec![0; 200_000]);
    ends.near.send(vec![0; 200_000]).wait().unwrap_err();
    let path = file(&ends.engines[0]);
    ends.far.abort();
    drop(ends.near);
    let has_panicked =
        || matches!(replay(&path, &registry).ending, Ending::Panics { as_recorded: true, .. });
    eventually("the stopped engine has written its last step", has_panicked);
    assert!(matches!(replay(&path, &counting::<0>()).ending, Ending::Survives(_)));
}

#[test]
fn a_file_replays_up_to_its_cut_or_its_damage() {
    let (registry, sandbox) = (spraynet_policies::registry(), Sandbox::new());
    let [path, _] = record(recording(builder(transport()), &sandbox, "10MB"));
    let (bytes, whole) = (fs::read(&path).unwrap(), replay(&path, &registry).steps);
    let mut steps = 0;
    for len in (1..20).map(|part| bytes.len() * part / 20).filter(|&len| len > 2000) {
        let cut = replay(&sandbox.write("cut", &bytes[..len]), &registry);
        assert!(matches!(cut.ending, Ending::Cut | Ending::Whole) && cut.steps >= steps);
        steps = cut.steps;
        let mut damaged = bytes.clone();
        damaged[len] ^= 1;
        let damaged = replay(&sandbox.write("damaged", damaged), &registry);
        assert!(
            matches!(damaged.ending, Ending::Damaged(_) | Ending::Cut) && damaged.steps == steps
        );
    }
    assert!((whole / 2..whole).contains(&steps));

    for (contents, cause) in [
        (&bytes[..100], "within its header"),
        (b"spraynet recording 2\n", "version 2"),
        (b"", "not a recording"),
    ] {
        let refusal = Recording::open(&sandbox.write("bad", contents)).err().unwrap().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn at_its_cap_a_recording_stops_and_says_so_and_the_engine_goes_on() {
    let (sandbox, warnings) = (Sandbox::new(), Arc::new(Mutex::new(Vec::new())));
    let heard = warnings.clone();
    let owner = Owner { rank: Some(7), warn: Arc::new(move |it| heard.lock().unwrap().push(it)) };
    let [path, _] = record(recording(builder(transport()), &sandbox, "20kB").owner(owner));
    assert!(path.ends_with("rank7-1.rec"));
    assert!((17_000..=20_000).contains(&fs::metadata(&path).unwrap().len()));
    assert_eq!(replay(&path, &spraynet_policies::registry()).ending, Ending::Capped);
    let warnings = warnings.lock().unwrap();
    assert!(warnings.len() == 2 && warnings[0].contains("cap of 20kB"), "{warnings:?}");
}
