//! `[host]`, and NCCL's files that describe a host and its rings.

use serde_json::Value;
use spraynet_tests::{Sandbox, shared};

const ALLREDUCE: &str = "fabric.hosts = 2\nworkload = { kind = 'allreduce', size = '1MB' }\n";

#[test]
fn every_preset_is_listed_runs_and_runs_again_from_its_stored_config() {
    let sandbox = Sandbox::new();
    let list = sandbox.spraynet(&["list"]).stdout;
    let section = list.split("\n\n").find(|it| it.starts_with("Hosts")).unwrap();
    let presets: Vec<_> =
        section.lines().skip(1).flat_map(|it| it.split_whitespace().next()).collect();
    assert_eq!(presets.len(), 6);
    for (preset, kind) in presets.iter().zip(["rail", "leaf-spine", "dumbbell"].iter().cycle()) {
        let sets = [format!("host.preset={preset}"), format!("fabric.kind={kind}")];
        let first = sandbox.simulate(ALLREDUCE, &[&sets[0], &sets[1]]);
        let stored = first.file(&first.only_run(), "config.json");
        let (_, again) = sandbox.run(stored.to_str().unwrap(), &[]);
        assert_eq!(first.only_run().text("makespan_us"), again.only_run().text("makespan_us"));
    }
    for rate in ["host.pcie_rate=12", "host.pcie_rate=0GB/s"] {
        sandbox.run_text(ALLREDUCE, &[rate]).0.exits(2).says(&["48GB/s"]);
    }
}

#[test]
fn every_topology_file_runs_once_it_has_the_keys_that_it_asks_for() {
    let Some(folder) = shared("samples/nccl-xml") else { return };
    let answers = [
        "host.gpus=8",
        "host.sm=90",
        "host.nvlinks=18",
        "host.pcie_rate=48GB/s",
        "fabric.rate=100Gbps",
    ];
    for (name, nics, asked) in [
        ("simccl_topo_8A100_4CX6", 5, 0),
        ("azure_ncv4-topo", 1, 0),
        ("azure_ndv5-topo", 8, 3),
        ("aws_p4d-24xl-topo", 4, 3),
        ("aws_p5.48xl-topo", 32, 5),
    ] {
        let (sandbox, path) = (Sandbox::new(), folder.join(format!("{name}.xml")));
        let inspected = sandbox.spraynet(&["inspect", path.to_str().unwrap(), "--json"]);
        let facts: Value = serde_json::from_str(&inspected.exits(0).stdout).unwrap();
        let missing: Vec<_> = facts["missing"].as_array().into_iter().flatten().collect();
        assert_eq!((&facts["nics"], missing.len()), (&nics.into(), asked), "{name}");

        let file = format!("host.file={}", path.display());
        if asked > 0 {
            sandbox.run_text(ALLREDUCE, &[&file]).0.exits(2).says(&["skeleton", "sm =", "rate ="]);
        }
        let is_asked =
            |set: &&str| missing.iter().any(|key| set.starts_with(key.as_str().unwrap()));
        let sets: Vec<_> = answers.into_iter().filter(is_asked).chain([file.as_str()]).collect();
        sandbox.simulate(ALLREDUCE, &sets);
    }
}

/// Only a limit on reads across the sockets tells these two orders apart.
#[test]
fn a_graph_file_orders_the_ring() {
    let Some(folder) = shared("samples") else { return };
    let time = |order: &str, sets: &[&str]| {
        let graph = format!("workload.graph={}/puzzles/v100_ring_{order}.xml", folder.display());
        let own = [&graph, "host={preset=v100-pcie, gpudirect=false}", "workload.size=32MB"];
        Sandbox::new().simulate(ALLREDUCE, &[&own, sets].concat()).only_run().number("makespan_us")
    };
    let (limit, near) = ("host.far_read_rate=1.8GB/s", "host.staging=nic");
    let slow = time("slow", &[limit]);
    assert!(slow > 2.0 * time("fast", &[limit]) && slow > 2.0 * time("slow", &[limit, near]));

    let sandbox = Sandbox::new();
    let graph = format!("workload.graph={}/nccl-xml/azure_ncv4-graph.xml", folder.display());
    let file = format!("host.file={}/nccl-xml/azure_ncv4-topo.xml", folder.display());
    sandbox.simulate(ALLREDUCE, &[&graph, &file, "fabric.hosts=1"]);
    sandbox.run_text(ALLREDUCE, &[&graph]).0.exits(2).says(&["add a [host]"]);
    sandbox.run_text(ALLREDUCE, &[&graph, "host.preset=h20"]).0.exits(2).says(&["host.ranks = 4"]);
}

#[test]
fn a_graph_file_chooses_the_nics() {
    let sandbox = Sandbox::new();
    let channel = "<net dev='1'/><gpu dev='0'/><gpu dev='1'/><net dev='0'/>";
    sandbox.write(
        "g.xml",
        format!("<graphs><graph pattern='4'><channel>{channel}</channel></graph></graphs>"),
    );
    let sets = ["workload.graph=g.xml", "host={preset=dgx-h100, ranks=2}", "fabric.kind=rail"];
    let results = sandbox.simulate(ALLREDUCE, &sets);
    let links = results.table(&results.only_run(), "links.csv");
    let busy = |end: &'static str| {
        let busy =
            links.iter().filter(|link| link.number("bytes") > 1e6).map(|link| link.text(end));
        busy.filter(|name| name.starts_with("host")).collect::<Vec<_>>()
    };
    assert_eq!(busy("from"), ["host0.nic0", "host1.nic0"]);
    assert_eq!(busy("to"), ["host0.nic1", "host1.nic1"]);
}
