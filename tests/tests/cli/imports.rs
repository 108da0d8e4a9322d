//! GOAL, Chakra, SimAI and MSCCL files as workloads.

use std::fs;

use spraynet_tests::chakra::{self, COLLECTIVE, RECEIVE, SEND};
use spraynet_tests::{Results, Sandbox, shared};

const GOAL: &str = "num_ranks 3\n\
    rank 0 {\na: calc 200000\nb: send 8000b to 1 tag 1\nb requires a\nc: send 3000b to 1 tag 2\nc irequires a\n}\n\
    rank 1 {\nx: recv 8000b from 0 tag 1\ny: recv 3000b from -1 tag 2\ny requires x\n}\nrank 2 {\n}\n";

/// The size and start of each flow, by size.
fn flows(results: &Results) -> Vec<(u64, f64)> {
    let rows = results.table(&results.only_run(), "flows.csv");
    let mut flows: Vec<_> =
        rows.iter().map(|it| (it.number("bytes") as u64, it.number("start_us"))).collect();
    flows.sort_by_key(|&(bytes, _)| bytes);
    flows
}

/// Four ranks: a message from the first to the last, and then an all-reduce.
fn write_trace(sandbox: &Sandbox, folder: &str) {
    for rank in 0..4 {
        let message = match rank {
            0 => chakra::node(0, SEND, None, &[("comm_dst", 3), ("comm_size", 500)]),
            3 => chakra::node(0, RECEIVE, None, &[("comm_src", 0), ("comm_size", 500)]),
            _ => chakra::node(0, chakra::COMPUTE, None, &[]),
        };
        let sum = chakra::node(1, COLLECTIVE, Some(0), &[("comm_type", 0), ("comm_size", 4096)]);
        sandbox.write(&format!("{folder}/step.{rank}.et"), chakra::file([message, sum]));
    }
}

#[test]
fn a_goal_file_keeps_its_dependencies_and_can_be_scaled() {
    let sandbox = Sandbox::new();
    sandbox.write("trace", GOAL);
    let whole = sandbox.simulate("workload.file = 'trace'", &[]);
    assert_eq!(flows(&whole), [(3000, 0.0), (8000, 200.0)]);
    let (finished, tenth) =
        sandbox.run("permutation", &["workload.file=trace", "workload.scale=0.1"]);
    finished.exits(0).says(&["idle"]);
    let rows = tenth.table(&tenth.runs()[0], "flows.csv");
    assert_eq!(
        rows.iter().map(|row| row.number("bytes") + row.number("start_us")).sum::<f64>(),
        1120.0
    );
}

#[test]
fn a_chakra_trace_is_named_in_three_ways_and_stays_in_its_result_folder() {
    let sandbox = Sandbox::new();
    write_trace(&sandbox, "traces");
    let [folder, prefix, file] = ["traces", "traces/step", "traces/step.2.et"]
        .map(|path| sandbox.simulate(&format!("workload.file = '{path}'"), &[]));
    let expected = flows(&folder);
    assert_eq!(expected.iter().map(|flow| flow.0).sum::<u64>(), 500 + 6 * 4096);
    assert_eq!([flows(&prefix), flows(&file)], [expected.clone(), expected.clone()]);

    fs::remove_dir_all(sandbox.path("traces")).unwrap();
    let stored = folder.file(&folder.only_run(), "config.json");
    let (finished, again) = sandbox.run(stored.to_str().unwrap(), &[]);
    finished.exits(0);
    assert_eq!(flows(&again), expected);
}

#[test]
fn a_damaged_chakra_trace_is_refused_with_the_file_at_fault() {
    let sandbox = Sandbox::new();
    let refusal = |folder, parts: &[&str]| {
        sandbox.spraynet(&["inspect", folder]).exits(2).says(parts);
    };
    ["gap", "short", "cut"].iter().for_each(|folder| write_trace(&sandbox, folder));
    fs::remove_file(sandbox.path("gap/step.1.et")).unwrap();
    refusal("gap", &["rank 1 is missing", "gap/step.1.et"]);
    fs::remove_file(sandbox.path("short/step.3.et")).unwrap();
    refusal("short", &["node 0 of `step.0.et`", "rank 3, whose file is missing"]);
    sandbox.write("cut/step.2.et", &fs::read(sandbox.path("cut/step.2.et")).unwrap()[..30]);
    refusal("cut", &["`step.2.et` (rank 2) is cut off at byte 30"]);
}

#[test]
fn what_does_not_fit_a_file_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("trace", GOAL);
    sandbox.write("unmatched", GOAL.replace("y: recv 3000b from -1 tag 2\ny requires x\n", ""));
    sandbox.write(
        "layers",
        "MODEL model_parallel_NPU_group: 4\n1\nl -1 5 ALLREDUCE 4096 0 NONE 0 0 NONE 0 0",
    );
    let cases: [(&str, &[&str]); 6] = [
        (
            "workload.file = 'trace'\nfabric = { kind = 'dumbbell', hosts = 2 }",
            &["3 ranks", "room for 2"],
        ),
        ("workload.file = 'unmatched'", &["unmatched:6", "to rank 1 with tag 2"]),
        ("workload = { file = 'trace', size = '1MB' }", &["`size` does not apply to a GOAL trace"]),
        ("workload = { file = 'trace', scale = 0 }", &["a factor above 0"]),
        ("workload = { file = 'layers', ranks = 6 }", &["a multiple of 4"]),
        ("workload = { file = 'layers', layers = 2 }", &["the file has 1"]),
    ];
    for (config, parts) in cases {
        sandbox.run_text(config, &[]).0.exits(2).says(parts);
    }
}

#[test]
fn an_msccl_file_without_one_of_its_steps_fails_at_that_step() {
    let Some(path) = shared("samples/msccl/old-dialect/astra_ring_allreduce_8.xml") else { return };
    let (sandbox, text) = (Sandbox::new(), fs::read_to_string(path).unwrap());
    let (before, gpu) = text.split_at(text.find("<gpu id=\"3\"").unwrap());
    let steps: Vec<_> = gpu
        .lines()
        .take_while(|it| !it.contains("</tb>"))
        .filter(|it| it.contains("<step"))
        .collect();
    for (number, step) in steps.iter().enumerate() {
        sandbox.write("cut.xml", before.to_owned() + &gpu.replacen(step, "", 1));
        // The last leaves no gap in the numbers, so it is missed by the send that it would receive.
        let place = match number + 1 < steps.len() {
            true => format!("gpu 3, thread block 0, step {number}: it is missing"),
            false => {
                "gpu 3, thread block 0, step 27 or an earlier one: a receive is missing".to_owned()
            }
        };
        sandbox.spraynet(&["inspect", "cut.xml"]).exits(2).says(&[&place]);
    }
    assert!(steps.len() >= 15);
}
