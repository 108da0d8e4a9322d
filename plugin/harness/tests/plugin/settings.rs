//! The variables, the config and the interfaces.

use spraynet_tests::Pair;

use crate::job::{ABIS, Rank, run};

const STUDY: &str = r#"seed = 3
[fabric]
file = "missing.topo"
[workload]
file = "missing.cm"
[transport]
lb = "oblivious"
cc = { name = "dctcp", gain = 0.125 }
paths = 16
[datapath]
rate = "25Gbps"
engines = 2
[sweep]
seed = [1, 2]
"fabric.queue" = ["ecn", "trimming"]
"#;

#[test]
fn one_line_says_what_the_simulated_config_runs_and_no_other_file_is_opened() {
    for abi in ABIS {
        let log = Rank::new().config(STUDY).describe(abi);
        let lines: Vec<_> = log.0.lines().collect();
        let [said, device] = lines[..] else { panic!("{}", log.0) };
        assert!(said.starts_with(&format!("INFO NET/spraynet: ABI {abi}, device 0: udp on lo")));
        log.says(&["lb oblivious, cc dctcp, 16 paths", "engines 2"]);
        assert_eq!(device, "lo: guid 0, 25000 Mb/s, pci none");
    }
}

#[test]
fn a_config_may_be_json_or_saved_on_windows() {
    let windows = format!("\u{feff}{}", STUDY.replace('\n', "\r\n"));
    for text in [&windows, r#"{"transport": {"lb": "Oblivious", "paths": 16}}"#] {
        Rank::new().config(text).describe("v11").says(&["lb oblivious", "16 paths"]);
    }
}

#[test]
fn variables_override_the_config_unless_they_are_empty() {
    let rank = Rank::new().config(STUDY).with("SPRAYNET_LB", "{name=reps, buffer=4}");
    rank.clone().with("SPRAYNET_CC", " CUBIC ").describe("v11").says(&["lb reps, cc cubic, 16"]);
    rank.with("SPRAYNET_CC", "").describe("v11").says(&["lb reps, cc dctcp"]);
}

#[test]
fn the_default_policies_are_the_simulators() {
    Rank::new().describe("v11").says(&["lb trail, cc ebb"]);
}

#[test]
fn interfaces_come_from_our_variable_then_the_config_then_nccl() {
    let rank = Rank::new().with("NCCL_SOCKET_IFNAME", "nowhere");
    rank.describe("v11").says(&["init fails", "NCCL_SOCKET_IFNAME=nowhere", "the choices are lo"]);
    rank.clone().config("datapath.interfaces = '=lo'").describe("v11").says(&["udp on lo"]);
    let rank = rank.config("datapath.interfaces = 'elsewhere'").with("SPRAYNET_IFNAME", "=lo");
    rank.describe("v11").says(&["udp on lo"]);
}

#[test]
fn a_bad_config_fails_init_with_its_line_and_cause() {
    for (text, expected) in [
        ("[transport]\nlb = 'rep'", &["job.toml:2", "did you mean `reps`"][..]),
        ("[transport]\n\npath = 4", &["job.toml:3", "did you mean `paths`"]),
        ("[transprot]", &["did you mean `transport`"]),
        ("transport.lb = { name = 'reps', buffer = 0 }", &["job.toml:1", "transport.lb.buffer"]),
        ("transport.paths = 0", &["transport.paths", "out of range"]),
        ("datapath.engines = 0", &["datapath.engines", "1 to 64"]),
        ("[transport\n", &["invalid TOML"]),
        ("[sweep]\n'transport.lb' = ['ecmp', 'reps']", &["cannot sweep", "SPRAYNET_LB"]),
        ("[sweep]\ndatapath.engines = [1, 2]", &["job.toml:2", "cannot sweep", "config.json"]),
    ] {
        for abi in ABIS {
            Rank::new()
                .config(text)
                .describe(abi)
                .says(&["WARN", "init fails with 5"])
                .says(expected);
        }
    }
}

#[test]
fn a_bad_variable_fails_init_by_its_name() {
    for (name, value, expected) in [
        ("SPRAYNET_CONFIG", "absent.toml", "cannot read"),
        ("SPRAYNET_CONFIG", ".", "cannot read"),
        ("SPRAYNET_CONFIG", "/dev/zero", "larger than"),
        ("SPRAYNET_CC", "%n%s", "unknown congestion control `%n%s`"),
        ("SPRAYNET_LB", "{name=reps, buffer=many}", "buffer"),
        ("SPRAYNET_IO", "rdma", "the choices are udp, xdp, tcp"),
        ("SPRAYNET_TEST_FAULTS", "loss=2", "from 0 to 1"),
        ("SPRAYNET_TEST_FAULTS", "los=0.1", "did you mean `loss`"),
        ("SPRAYNET_TEST_FAULTS", "yes", "invalid value"),
    ] {
        let log = Rank::new().with(name, value).describe("v11");
        log.says(&["init fails with 5", expected, name]);
    }
}

#[test]
#[cfg(not(feature = "xdp"))]
fn af_xdp_without_the_feature_says_how_to_get_it() {
    let log = Rank::new().with("SPRAYNET_IO", "xdp").describe("v11");
    log.says(&["init fails with 5", "--features xdp"]);
}

#[test]
fn a_variable_settles_a_sweep() {
    let rank = Rank::new().config("sweep.'transport.lb' = ['ecmp', 'reps']");
    rank.with("SPRAYNET_LB", "ecmp").describe("v11").says(&["lb ecmp"]);
}

#[test]
fn a_stored_config_keeps_its_choices_and_drops_what_suited_the_simulated_network() {
    let sandbox = spraynet_tests::Sandbox::new();
    let config = "fabric.hosts = 4\nworkload.size = '10kB'\n[transport]\nlb = 'p2c-rtt'\npaths = 8";
    sandbox.write("study.toml", config);
    sandbox.spraynet(&["run", "study.toml", "--out", "out"]).exits(0);
    let folder = std::fs::read_dir(sandbox.path("out/runs")).unwrap().next().unwrap().unwrap();
    let stored = std::fs::read_to_string(folder.path().join("config.json")).unwrap();
    // The simulator's 4096 bytes of payload do not fit this link.
    let Some(pair) = Pair::new(1, 1500) else { return };
    let [log, _] = run(Rank::new().config(&stored).across(&pair).each_ref(), "v11", "stream");
    log.says(&["lb p2c-rtt", "8 paths", "mtu 1408", "min_rto, staging, mtu, burst, ack_every"])
        .has_no_warning();
}

#[test]
fn timeouts_too_short_for_real_hosts_are_replaced_with_a_warning() {
    let rank = Rank::new().config("[transport]\nmin_rto = '20us'\npeer_timeout = '100us'");
    rank.passes("stream")[0].says(&["WARN", "min_rto = 20us", "peer_timeout = 100us"]);
}

#[test]
fn peers_may_differ_in_what_concerns_one_end_but_not_in_protocol() {
    let other = Rank::new().config("[transport]\nlb = 'ecmp'\ncc = 'cubic'\nmtu = 8192\npaths = 4");
    run([&Rank::new().with("SPRAYNET_CC", "swift"), &other], "v11", "stream");
    for log in run([&Rank::new(), &Rank::new().with("SPRAYNET_IO", "tcp")], "v6", "refused") {
        log.says(&["cannot work together", "`datapath.io`"]);
    }
}

#[test]
fn each_interface_is_a_device_that_carries_its_own_connections() {
    let Some(pair) = Pair::new(1, 1500) else { return };
    let far = pair.sides[1].path();
    pair.sides[0]
        .run(&format!("ip link add wire2 mtu 9000 type veth peer wire2 mtu 9000 netns {far}"));
    for (side, namespace) in pair.sides.iter().enumerate() {
        namespace.run(&format!(
            "ip address add 10.78.0.{}/24 dev wire2; ip link set wire2 up",
            side + 1
        ));
    }
    for abi in ABIS {
        let [log, _] = run(Rank::new().across(&pair).each_ref(), abi, "every-device");
        log.says(&["device 0: udp on wire (10.77.0.1:", "device 1: udp on wire2 (10.78.0.1:"]);
        log.says(&["wire: guid 0, 10000 Mb/s, pci none", "wire2: guid 1", "mtu 1408", "mtu 8832"]);
    }
}
