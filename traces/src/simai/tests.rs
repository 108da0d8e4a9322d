use std::collections::BTreeMap;

use super::*;
use crate::collectives::Layout;
use crate::schedule::testing::Run;
use crate::{Action, Rank, Scale, Schedule};

const HEADER: &str = "HYBRID_TRANSFORMER_FWD_IN_BCKWD\tmodel_parallel_NPU_group: 2 ep: 2";

fn schedule(text: &str, ranks: u32) -> Result<Schedule, ParseError> {
    let workload = parse_workload(text)?;
    workload.schedule(&Layout::bare(ranks), workload.layers(), Scale::default())
}

/// What rank 0 sends to each other rank.
fn sent(text: &str, ranks: u32) -> Vec<(Rank, u64)> {
    let mut sent = BTreeMap::new();
    for transfer in Run::to_the_end(&schedule(text, ranks).unwrap(), 1).transfers {
        if transfer.from == 0 {
            *sent.entry(transfer.to).or_default() += transfer.bytes;
        }
    }
    sent.into_iter().collect()
}

fn computed_nanos(text: &str) -> u64 {
    let actions = Run::to_the_end(&schedule(text, 4).unwrap(), 1).actions.into_iter();
    let time = |(rank, action)| match action {
        Action::Compute(time) if rank == 0 => time.picos() / 1000,
        _ => 0,
    };
    actions.map(time).sum()
}

#[test]
fn each_column_and_suffix_has_its_group() {
    let cases = [
        ("ALLTOALL 4096 0 NONE 0 0 NONE 0", vec![(1, 2048)]),
        ("NONE 0 0 ALLTOALL 4096 0 NONE 0", vec![(1, 2048)]),
        ("NONE 0 0 NONE 0 0 ALLTOALL 4096", vec![(2, 1024), (4, 1024), (6, 1024)]),
        ("ALLTOALL_EP 4096 0 NONE 0 0 NONE 0", vec![(2, 2048)]),
        ("NONE 0 0 NONE 0 0 ALLGATHER_DP_EP 4096", vec![(4, 2048)]),
    ];
    for (cells, expected) in cases {
        assert_eq!(sent(&format!("{HEADER}\n1\nl -1 0 {cells} 0"), 8), expected, "{cells}");
    }
}

#[test]
fn a_pipeline_stage_keeps_its_gradients_to_itself() {
    let text = format!("{HEADER} pp: 2 pp_comm 64\n1\nl -1 0 NONE 0 0 NONE 0 0 ALLTOALL 4096 0");
    assert_eq!(sent(&text, 8), [(2, 2048)]);
}

#[test]
fn a_micro_benchmark_joins_all_ranks_line_by_line() {
    let layer = "t -1 1 NONE 0 1 NONE 0 1 ALLTOALL 3000 1\n";
    assert_eq!(sent(&format!("MICRO\n2\n{layer}{layer}"), 3), [(1, 2000), (2, 2000)]);
}

#[test]
fn checkpoints_repeat_forward_passes() {
    let layers = "3\na -1 1 NONE 0 0 NONE 0 0 NONE 0 0\nb -1 20 NONE 0 0 NONE 0 0 NONE 0 0\n\
                  c -1 300 NONE 0 4000 NONE 0 50000 NONE 0 0";
    assert_eq!(computed_nanos(&format!("{HEADER}\n{layers}")), 54_321);
    let recomputing = format!("{HEADER} checkpoints: 1 1 checkpoint_initiates: 1 2\n{layers}");
    assert_eq!(computed_nanos(&recomputing), 54_341);
}

#[test]
fn weight_gradients_travel_while_the_rank_computes() {
    let layers =
        "2\na -1 0 NONE 0 777 NONE 0 0 NONE 0 0\nb -1 0 NONE 0 0 NONE 0 0 ALLREDUCE 4096 0";
    let mut runner = schedule(&format!("DATA\n{layers}"), 2).unwrap().runner(0);
    let at_once: Vec<_> = std::iter::from_fn(|| Some(runner.poll()?.1)).collect();
    assert!(at_once.contains(&Action::Compute(Duration::from_nanos(777))) && at_once.len() > 1);
}

#[test]
fn an_unknown_policy_is_refused_by_name() {
    let text = "DATA_REORDER\n1\nl -1 5 NONE 0 0 NONE 0 0 ALLREDUCE 4096 0";
    assert!(looks_like_workload(text) && !looks_like_workload("3 1 2\n2\n0 2 1Gbps 1us 0"));
    let error = parse_workload(text).unwrap_err();
    assert!(error.message.starts_with("\"DATA_REORDER\" is not a policy"), "{error:?}");
}

#[test]
fn faults_name_their_line() {
    let layer = "l -1 5 ALLREDUCE 4096 0 NONE 0 0 NONE 0 0";
    let cases = [
        (
            format!("2\n{layer}"),
            4,
            Some(2),
            "2 layers are announced, but the file is cut off after 1",
        ),
        (format!("1\n{}", &layer[..20]), 4, Some(3), "a layer has 12 fields, and this line 5"),
        (format!("1\n{}", layer.replace("ALL", "AL")), 4, Some(3), "\"ALREDUCE\" is no collective"),
        ("1000000000000".to_owned(), 4, Some(2), "from 1 to 1048576"),
        (format!("1\n{layer}"), 6, None, "a multiple of 4"),
        (format!("9\n{}", format!("{layer}\n").repeat(9)), 1 << 20, None, "past the limit"),
    ];
    for (rest, ranks, line, part) in cases {
        let error = schedule(&format!("{HEADER}\n{rest}"), ranks).unwrap_err();
        assert!(error.line == line && error.message.contains(part), "{error:?}");
    }
}
