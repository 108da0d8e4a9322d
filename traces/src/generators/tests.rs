use std::collections::BTreeSet;

use super::*;
use crate::schedule::testing::Run;

fn pairs(schedule: &Schedule) -> BTreeSet<(Rank, Rank)> {
    Run::to_the_end(schedule, 1).transfers.iter().map(|t| (t.from, t.to)).collect()
}

#[test]
fn in_a_permutation_each_rank_sends_and_receives_once() {
    for ranks in 2..40 {
        let schedule = permutation(ranks, 1000, ranks.into()).unwrap();
        let (senders, receivers): (BTreeSet<_>, BTreeSet<_>) = pairs(&schedule).into_iter().unzip();
        assert_eq!([senders.len(), receivers.len()], [ranks as usize; 2]);
        assert_eq!((schedule.flows(), schedule.bytes()), (ranks.into(), 1000 * u64::from(ranks)));
        assert_eq!(schedule.bus_factor(), None);
    }
}

#[test]
fn a_bisection_pairs_the_halves() {
    assert_eq!(pairs(&bisection(4, 1).unwrap()), [(0, 2), (1, 3)].into());
    assert_eq!(pairs(&bisection(5, 1).unwrap()), [(0, 3), (1, 4)].into());
}

#[test]
fn the_seed_picks_among_all_derangements() {
    let draw = |seed| pairs(&permutation(4, 1, seed).unwrap());
    assert_eq!(draw(7), draw(7));
    assert_eq!((0..200).map(draw).collect::<BTreeSet<_>>().len(), 9);
}

#[test]
fn an_incast_comes_from_the_highest_ranks() {
    let schedule = incast(8, 3, 5).unwrap();
    assert_eq!(pairs(&schedule), [(5, 0), (6, 0), (7, 0)].into());
    assert!(schedule.runner(4).is_done() && schedule.runner(8).is_done());
}

#[test]
fn nonsense_is_refused() {
    use WorkloadError::*;
    for (result, expected) in [
        (permutation(1, 1, 0), Ranks(1)),
        (permutation(u32::MAX, 1, 0), Ranks(u32::MAX)),
        (permutation(2, u64::MAX, 0), Size(u64::MAX)),
        (incast(4, 0, 1), Senders { senders: 0, ranks: 4 }),
        (incast(4, 4, 1), Senders { senders: 4, ranks: 4 }),
    ] {
        assert_eq!(result.unwrap_err(), expected);
    }
}
