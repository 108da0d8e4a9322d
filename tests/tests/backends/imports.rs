//! Other tools' workloads on real packets.

use spraynet_tests::chakra::{self, COLLECTIVE};

use crate::{emulate, sandbox};

const GOAL: &str = "num_ranks 2\n\
    rank 0 {\na: calc 1000000\nb: send 7000b to 1 tag 1\nb requires a\nsend 300b to 1 tag 2\n}\n\
    rank 1 {\nx: recv 7000b from 0 tag 1\ny: recv 300b from 0 tag 2\ny requires x\n}\n";
const LAYERS: &str = "DATA\n1\nlayer -1 1000 NONE 0 1000 NONE 0 1000 ALLREDUCE 8192 0\n";

#[test]
fn traces_move_the_bytes_that_they_list() {
    let Some(sandbox) = sandbox() else { return };
    sandbox.write("trace.goal", GOAL);
    sandbox.write("layers.txt", LAYERS);
    for rank in 0..2 {
        let gather = chakra::node(0, COLLECTIVE, None, &[("comm_type", 2), ("comm_size", 2048)]);
        sandbox.write(&format!("step.{rank}.et"), chakra::file([gather]));
    }
    let config = "fabric = { kind = 'dumbbell', hosts = 2, rate = '100Mbps', queue = 'droptail' }\n\
        transport.cc = 'cubic'\nsweep.'workload.file' = ['trace.goal', 'layers.txt', 'step']";
    let results = emulate(&sandbox, config, &[]);
    let moved = |run| results.table(run, "flows.csv").iter().map(|flow| flow.number("bytes")).sum();
    assert_eq!(results.runs().iter().map(moved).collect::<Vec<f64>>(), [7300.0, 16384.0, 4096.0]);
}
