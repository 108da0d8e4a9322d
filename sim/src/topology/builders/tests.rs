use spraynet_transport::Rng;
use spraynet_transport::units::{Duration, Rate};

use super::*;

type Builder = fn(&Params) -> Result<Built, ShapeError>;

/// Parameters from text such as "hosts=8 rate=10Gbps".
fn params(text: &str) -> Params {
    let mut params = Params::default();
    for (key, value) in text.split_whitespace().filter_map(|word| word.split_once('=')) {
        match key {
            "hosts" => params.hosts = value.parse().ok(),
            "nics" => params.nics = value.parse().ok(),
            "pods" => params.pods = value.parse().ok(),
            "leaves" => params.leaves = value.parse().ok(),
            "spines" => params.spines = value.parse().ok(),
            "cores" => params.cores = value.parse().ok(),
            "links" => params.links = value.parse().ok(),
            "oversubscription" => params.oversubscription = value.parse().ok(),
            "rate" => params.rate = value.parse().ok(),
            "uplink_rate" => params.uplink_rate = value.parse().ok(),
            "latency" => params.latency = value.parse().ok(),
            "switch_latency" => params.switch_latency = value.parse().ok(),
            _ => panic!("no key {key}"),
        }
    }
    params
}

#[test]
fn shapes_follow_from_what_is_given() {
    // Leaves, spines, cores and links.
    let cases: &[(Builder, &str, [usize; 4])] = &[
        (leaf_spine, "", [4, 8, 0, 64]),
        (leaf_spine, "hosts=2", [2, 1, 0, 4]),
        (leaf_spine, "hosts=128 oversubscription=4", [8, 4, 0, 160]),
        (leaf_spine, "oversubscription=1.333", [4, 6, 0, 56]),
        (leaf_spine, "uplink_rate=400Gbps", [4, 8, 0, 64]),
        (leaf_spine, "uplink_rate=400Gbps oversubscription=1", [4, 2, 0, 40]),
        (leaf_spine, "leaves=2 links=4 oversubscription=2", [2, 2, 0, 48]),
        (fat_tree, "", [32, 32, 16, 384]),
        (fat_tree, "oversubscription=4", [32, 32, 4, 288]),
        (fat_tree, "hosts=64", [16, 16, 16, 192]),
        (fat_tree, "hosts=32", [8, 16, 8, 96]),
        (fat_tree, "hosts=24 pods=2 leaves=6 spines=4 cores=6 links=2", [6, 4, 6, 72]),
        (dumbbell, "hosts=5 links=4", [2, 0, 0, 9]),
        (dumbbell, "hosts=3 nics=2", [2, 0, 0, 7]),
        (leaf_spine, "hosts=4 nics=8", [2, 16, 0, 64]),
        (leaf_spine, "hosts=1 nics=1", [1, 1, 0, 2]),
        (fat_tree, "hosts=16 nics=2 oversubscription=2", [8, 16, 4, 80]),
        (rail, "hosts=10 nics=8", [8, 10, 0, 160]),
        (rail, "hosts=67 nics=2", [6, 23, 0, 272]),
        (rail, "hosts=32 nics=8 leaves=32 oversubscription=2", [32, 4, 0, 384]),
    ];
    for (builder, text, expected) in cases {
        let topology = builder(&params(text)).unwrap().topology;
        let in_tier =
            |tier| (0..topology.nodes()).filter(|&node| topology.tier(node) == tier).count();
        assert_eq!(
            [in_tier(1), in_tier(2), in_tier(3), topology.links().len()],
            *expected,
            "{text}"
        );
    }
}

#[test]
fn the_size_of_a_k_ary_tree_gives_switches_of_k_ports() {
    for k in (2..=24).step_by(2) {
        let topology = fat_tree(&params(&format!("hosts={}", k * k * k / 4))).unwrap().topology;
        assert!((topology.hosts()..topology.nodes()).all(|node| topology.ports(node).len() == k));
    }
}

#[test]
fn rates_and_latencies_reach_their_links() {
    let text = "hosts=16 rate=10Gbps uplink_rate=40Gbps latency=2us switch_latency=5ns";
    for builder in [leaf_spine, fat_tree, dumbbell] {
        let topology = builder(&params(text)).unwrap().topology;
        for link in topology.links() {
            assert_eq!(link.rate, Rate::from_gbps(if link.lower < 16 { 10 } else { 40 }));
            assert_eq!(link.latency, Duration::from_micros(2));
            assert_eq!(topology.switch_latency(link.upper), Duration::from_nanos(5));
        }
    }
}

#[test]
fn a_dumbbell_has_half_of_its_hosts_on_each_side() {
    let topology = dumbbell(&params("hosts=3 links=2")).unwrap().topology;
    let expected = ["host0-leaf0", "host1-leaf1", "host2-leaf1", "leaf0-leaf1#1", "leaf0-leaf1#2"];
    assert_eq!(topology.names("*"), expected);
}

#[test]
fn a_rail_has_a_leaf_in_each_group_and_a_server_is_named_by_its_nics() {
    let topology = rail(&params("hosts=3 nics=2 leaves=4")).unwrap().topology;
    assert_eq!((topology.servers(), topology.hosts()), (3, 6));
    assert_eq!(topology.names("host1-*"), ["host1.nic0-leaf0", "host1.nic1-leaf1"]);
    assert_eq!(
        topology.names("leaf*-*.nic1"),
        ["host0.nic1-leaf1", "host1.nic1-leaf1", "host2.nic1-leaf3"]
    );
    let topology = leaf_spine(&params("hosts=2 nics=2")).unwrap().topology;
    assert_eq!(topology.names("host*-leaf1"), ["host1.nic0-leaf1", "host1.nic1-leaf1"]);
}

#[test]
fn any_parameters_are_refused_or_resolve_to_the_same_fabric() {
    const VALUES: [u64; 12] = [0, 1, 2, 2, 3, 4, 4, 8, 12, 48, 1 << 20, u64::MAX];
    let mut rng = Rng::new(1);
    let mut built = 0;
    for builder in [leaf_spine, fat_tree, dumbbell, rail].into_iter().cycle().take(3000) {
        let mut text = format!("hosts={}", rng.below(100));
        if rng.chance(0.3) {
            text += &format!(" nics={}", 1 + rng.below(4));
        }
        for key in ["pods", "leaves", "spines", "cores", "links", "oversubscription"] {
            if rng.chance(0.25) {
                text += &format!(" {key}={}", VALUES[rng.below(12) as usize]);
            }
        }
        if let Ok(first) = builder(&params(&text)) {
            let again = builder(&first.params).unwrap();
            assert_eq!(Some(first.topology.servers().into()), params(&text).hosts);
            assert!(again.topology == first.topology && again.params == first.params, "{text}");
            built += 1;
        }
    }
    assert!(built > 500, "{built}");
}

#[test]
fn each_error_names_its_key_and_cure() {
    let cases: &[(Builder, &str, &str, &str)] = &[
        (fat_tree, "hosts=1000000000000", "hosts", "from 2 to 1048576"),
        (fat_tree, "hosts=127", "hosts", "use 126 or 128 hosts"),
        (fat_tree, "pods=3", "pods", "such as 129"),
        (fat_tree, "pods=8 leaves=4", "leaves", "among 8 pods"),
        (fat_tree, "spines=12", "spines", "such as 16"),
        (fat_tree, "cores=6", "cores", "such as 8"),
        (fat_tree, "oversubscription=3", "oversubscription", "2 (cores = 8) or 4 (cores = 4)"),
        (fat_tree, "hosts=65536 links=100", "links", "the limit is 4194304"),
        (leaf_spine, "hosts=17", "hosts", "use 16 or 18 hosts"),
        (leaf_spine, "leaves=5", "leaves", "such as 35"),
        (leaf_spine, "spines=0", "spines", "from 1"),
        (leaf_spine, "spines=100000", "spines", "ports on a leaf"),
        (leaf_spine, "spines=4 oversubscription=4", "oversubscription", "makes it 2"),
        (leaf_spine, "oversubscription=NaN", "oversubscription", "above 0"),
        (leaf_spine, "oversubscription=1e-9", "oversubscription", "larger value"),
        (leaf_spine, "cores=2", "cores", "does not apply"),
        (leaf_spine, "latency=0us", "latency", "must take time"),
        (dumbbell, "switch_latency=2s", "switch_latency", "at most 1s"),
        (rail, "nics=8 leaves=4", "leaves", "such as 8"),
        (rail, "hosts=2 nics=2 leaves=6", "leaves", "at most 4"),
        (rail, "hosts=200000 nics=8", "hosts", "at most 131072"),
        (dumbbell, "hosts=1", "hosts", "from 2"),
        (dumbbell, "hosts=100000", "hosts", "ports on a leaf"),
    ];
    for (builder, text, key, cure) in cases {
        let error = builder(&params(text)).unwrap_err();
        assert!(error.key == *key && error.message.contains(cure), "{text}: {error:?}");
    }
}
