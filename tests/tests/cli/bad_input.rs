//! Bad input gets exit 2, with the place and the cause, before anything is written.

use spraynet_tests::Sandbox;

use crate::{MATRIX, SMALL, TOPOLOGY};

#[track_caller]
fn refused(config: &str, sets: &[&str], message: &[&str]) {
    let sandbox = Sandbox::new();
    sandbox.write("a.toml", config);
    sandbox.write("good.topo", TOPOLOGY);
    sandbox.write("good.cm", MATRIX);
    sandbox.write("bad.topo", TOPOLOGY.replace("Gbps 100", "Gbps 0"));
    sandbox.write("bad.cm", MATRIX.replace("1->7", "1->8"));
    let (finished, results) = sandbox.run("a.toml", sets);
    finished.exits(2).says(message);
    assert!(finished.stdout.is_empty() && !results.folder.exists());
}

#[test]
fn a_misspelt_key() {
    refused("[fabric]\nhots = 8", &[], &["a.toml:2:1", "hots = 8", "did you mean `hosts`?"]);
    refused("\n[transprot]", &[], &["a.toml:2:2", "did you mean `transport`?"]);
    refused("[swep]\nseed = [1]", &[], &["a.toml:1:2", "did you mean `sweep`?"]);
    refused("[transport]\nlb = {name = 'reps', bufer = 1}", &[], &["a.toml:2:", "`buffer`?"]);
    refused("{\"workload\":\n{\"sise\": 1}}", &[], &["a.toml:2:2", "did you mean `size`?"]);
    refused("[sweep]\n'fabric.rat' = ['1Gbps']", &[], &["a.toml:2:1", "did you mean `rate`?"]);
    refused(SMALL, &["fabric.qeue=ecn"], &["--set fabric.qeue=ecn", "did you mean `queue`?"]);
}

#[test]
fn a_value_that_cannot_be() {
    refused("[fabric]\nrate = '0Gbps'", &[], &["a.toml:2:8", "is zero"]);
    refused("[fabric]\nrate = 0", &[], &["a.toml:2:8", "is zero"]);
    refused("[fabric]\nlatency = '0us'", &[], &["a.toml:2:11", "latency is zero"]);
    refused("[fabric]\npath_loss = 10", &[], &["a.toml:2:13", "from 0 to 1"]);
    refused("[fabric]\nbuffer = 10", &[], &["a.toml:2:10", "fabric.buffer"]);
    refused("[fabric]\nhosts = 30\nleaves = 4", &[], &["a.toml:3:10", "evenly"]);
    refused("[transport]\npaths = 0", &[], &["a.toml:2:9", "out of range"]);
    refused("[workload]\nkind = 'incast'\nsenders = 32", &[], &["a.toml:3:11", "1 to 31"]);
    refused(SMALL, &["workload.hosts=4-8"], &["--set workload.hosts", "no host 8"]);
}

#[test]
fn an_unknown_policy() {
    refused("[transport]\nlb = 'resp'", &[], &["a.toml:2:6", "did you mean `reps`?"]);
    refused(SMALL, &["transport.cc=bbr"], &["--set transport.cc=bbr", "nscc"]);
    refused(SMALL, &["fabric.queue=droptail", "transport.cc=dctcp"], &["dctcp needs ECN"]);
    refused(SMALL, &["transport.cc=eqds"], &["transport.credit = \"eqds\""]);
    refused(SMALL, &["transport.lb=CONGA"], &["fabric.routing = \"conga\""]);
    refused(SMALL, &["transport.cc=roce"], &["spraynet example roce"]);
}

#[test]
fn an_edge_list_with_a_mistake_in_every_line() {
    for (text, message) in [
        (
            "src,dst,rate,latency\nh-0,s,1Gbps,1us\nh-1,s,1Gbps,1us",
            ["edges:2", "cannot name a node"],
        ),
        ("a s\nb s", ["edges:1", "is not a link"]),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("edges", text);
        sandbox.run_text("fabric.file = 'edges'", &[]).0.exits(2).says(&message);
    }
}

#[test]
fn the_last_run_of_a_sweep() {
    let config = "[sweep]\nseed = [1, 2]\n'transport.lb' = [\n'ecmp',\n'nope',\n]";
    refused(config, &[], &["a.toml:5:1", "`nope`", "seed = 1, transport.lb = nope"]);
}

#[test]
fn a_flow_to_a_host_that_does_not_exist() {
    refused("[workload]\nfile = 'bad.cm'", &[], &["bad.cm:5:", "1->8"]);
    let small = "[fabric]\nhosts = 6\n[workload]\nfile = 'good.cm'";
    refused(small, &[], &["good.cm:5:", "1->7", "only 6 hosts"]);
}

#[test]
fn a_missing_or_wrong_file() {
    refused("[fabric]\nfile = 'none.topo'", &[], &["a.toml:2:8", "none.topo", "No such file"]);
    refused(SMALL, &["workload.file=."], &["--set workload.file", "directory"]);
    refused(SMALL, &["fabric.file=good.cm"], &["is a connection matrix", "workload.file"]);
    refused(SMALL, &["fabric.file=bad.topo"], &["bad.topo:6:", "Downlink_speed_Gbps 0"]);
    refused(TOPOLOGY, &[], &["is a topology, not a config", "--set fabric.file=a.toml"]);
    let sandbox = Sandbox::new();
    sandbox.spraynet(&["run", "none.toml"]).exits(2).says(&["none.toml", "No such file"]);
    sandbox.spraynet(&["run", "permutaton"]).exits(2).says(&["did you mean `permutation`?"]);
    assert!(!sandbox.path("results").exists());
}

#[test]
fn a_million_million_hosts() {
    for hosts in ["1_000_000_000_000", "1e12"] {
        refused(&format!("[fabric]\nhosts = {hosts}"), &[], &["a.toml:2:9", "1048576"]);
    }
}

#[test]
fn a_key_of_another_kind() {
    refused("[fabric]\nkind = 'dumbbell'\nspines = 2", &[], &["a.toml:3:1", "does not apply"]);
    refused("[workload]\nsenders = 2", &[], &["a.toml:2:1", "kind = \"incast\""]);
    refused("[fabric]\nkind = 'fat-tree'\nfile = 'good.topo'", &[], &["a.toml:2:1", "both"]);
    let both = "[sweep]\n'fabric.kind' = ['dumbbell']\n'fabric.file' = ['good.topo']";
    refused(both, &[], &["a.toml:2:1", "both"]);
    refused(SMALL, &["fabric.rate=1Gbps", "fabric.file=good.topo"], &["--set fabric.rate"]);
}

#[test]
fn a_fault_that_makes_no_sense() {
    let fault = |keys: &str, message: &[&str]| refused(&format!("[[fault]]\n{keys}"), &[], message);
    fault("link = 'leaf9-spine0'\ndown = true", &["a.toml:2:8", "leaf0 to leaf3"]);
    fault("switch = 'core0'\ndown = true", &["a.toml:2:10", "no switch"]);
    fault("down = true", &["a.toml:1:", "`link` or a `switch`"]);
    fault("link = 'leaf0-spine0'", &["a.toml:1:", "does nothing"]);
    fault("link = '*'\nloss = 0.1\nreroute = '1ms'", &["a.toml:4:11", "links that are down"]);
    fault("link = '*'\ndown = true\nat = '2ms'\nuntil = '1ms'", &["a.toml:5:9", "starts at 2ms"]);
    let twice = "name = 'x'\nlink = '*'\nloss = 0.1\n[[fault]]\nname = 'x'";
    fault(twice, &["a.toml:6:8", "two faults are named `x`"]);
}

#[test]
fn bad_usage() {
    for arguments in [&[][..], &["run"], &["run", "incast", "--threads", "0"], &["example", "x"]] {
        Sandbox::new().spraynet(arguments).exits(2);
    }
}
