use spraynet_transport::Rng;

use super::*;
use crate::collectives::tests::{every_request, layouts, plan};
use crate::collectives::{Kind, Layout, Protocol, Request};
use crate::schedule::blocks::{Peer, SLOTS, Step, Steps};

/// Steps by rank and block.
#[derive(Clone, Debug)]
struct Listed(Vec<Vec<Vec<Step>>>);

impl Listed {
    fn of(program: &Arc<dyn Program>) -> Self {
        let steps = |rank, block| program.clone().steps(rank, block).collect();
        let blocks = |rank| (0..program.blocks(rank)).map(|block| steps(rank, block)).collect();
        Self((0..program.ranks()).map(blocks).collect())
    }

    fn sites(&self) -> Vec<Site> {
        let blocks =
            (0..).zip(&self.0).flat_map(|(rank, it)| (0..).zip(it).map(move |b| (rank, b)));
        let sites = |(rank, (block, steps)): (_, (_, &Vec<Step>))| {
            (0..steps.len() as u32).map(move |step| Site { rank, block, step })
        };
        blocks.flat_map(sites).collect()
    }

    fn with(&self, at: Site, change: impl FnOnce(&mut Step)) -> Self {
        let mut changed = self.clone();
        change(&mut changed.0[at.rank as usize][at.block as usize][at.step as usize]);
        changed
    }

    fn verdict(self, goal: &Goal) -> Option<String> {
        let fault = verify(Arc::new(self), goal).map_or_else(Some, |proof| proof.race);
        fault.map(|fault| fault.to_string())
    }
}

impl Program for Listed {
    fn ranks(&self) -> u32 {
        self.0.len() as u32
    }

    fn blocks(&self, rank: Rank) -> u32 {
        self.0[rank as usize].len() as u32
    }

    fn steps(self: Arc<Self>, rank: Rank, block: u32) -> Steps {
        Box::new(self.0[rank as usize][block as usize].clone().into_iter())
    }
}

fn send(to: Rank, source: Place) -> Step {
    let send = Some(Peer { rank: to, channel: 0 });
    Step { sources: [Some(source), None], send, len: 1, ..Step::default() }
}

fn receive(from: Rank, target: Place) -> Step {
    let receive = Some(Peer { rank: from, channel: 0 });
    Step { receive, target: Some(target), len: 1, ..Step::default() }
}

fn copy(source: Place, target: Place) -> Step {
    Step { sources: [Some(source), None], target: Some(target), len: 1, ..Step::default() }
}

#[test]
fn every_algorithm_is_right_for_1_to_33_ranks() {
    let mut rng = Rng::new(1);
    for layout in (1..=33).flat_map(layouts) {
        for mut request in every_request(layout.ranks, &mut rng) {
            // Several chunks on small rings, sizes that do not divide, and fewer bytes than ranks.
            let most = [40, 5000, 600_000][rng.below(3) as usize];
            request.size = rng.below(most);
            let proof = plan(&layout, &request).verify();
            let proof = proof.unwrap_or_else(|fault| panic!("{fault}: {request:?} {layout:?}"));
            assert_eq!((proof.race, proof.is_checked_for_races), (None, true), "{request:?}");
        }
    }
}

#[test]
fn every_algorithm_is_right_with_more_chunks_than_a_connection_holds() {
    let mut rng = Rng::new(2);
    for layout in [2, 6].into_iter().flat_map(layouts) {
        for request in every_request(layout.ranks, &mut rng) {
            let slot = request.protocol.unwrap_or(Protocol::Ll).slot_payload();
            let proof = plan(&layout, &Request { size: 130 * slot + 7, ..request }).verify();
            assert_eq!(proof.map(|proof| proof.race), Ok(None), "{request:?}");
        }
    }
}

#[test]
fn no_step_of_any_algorithm_can_be_dropped_or_misdirected() {
    let mut rng = Rng::new(3);
    for request in every_request(6, &mut rng) {
        let request = Request { size: 600, channels: Some(1), skew: 0.0, ..request };
        let collective = plan(&layouts(6)[1], &request);
        let (program, goal) = (Listed::of(collective.program()), collective.goal());
        for at in program.sites() {
            let mut is_needless = false;
            let dropped = program.with(at, |step| {
                is_needless =
                    step.receive.or(step.send).is_none() && step.sources[0] == step.target;
                *step = Step::default();
            });
            assert!(dropped.verdict(goal).is_some() || is_needless, "{request:?} without {at}");
            let shifted = program.with(at, |step| {
                step.sources[0].as_mut().or(step.target.as_mut()).unwrap().offset += 1;
            });
            assert!(shifted.verdict(goal).is_some(), "{request:?} shifted at {at}");
        }
    }
}

#[test]
fn a_fault_names_its_step() {
    let collective = plan(&Layout::bare(3), &Request::new(Kind::AllReduce, 3));
    let (program, goal) = (Listed::of(collective.program()), collective.goal());
    let verdict = |rank, step, change: fn(&mut Step)| {
        program.with(Site { rank, block: 0, step }, change).verdict(goal).unwrap()
    };
    assert_eq!(
        verdict(1, 4, |step| *step = Step::default()),
        "gpu 0, thread block 0, step 3: its send has no receive: on channel 0, \
         gpu 0, thread block 0 sends 4 times and gpu 1, thread block 0 receives 3 times"
    );
    assert_eq!(
        verdict(0, 2, |step| step.sources[0] = None),
        "gpu 0, thread block 0, step 2: is the last to write output 0, and leaves the sum of \
         input 0 of gpus 1-2 there in place of the sum of input 0 of gpus 0-2"
    );
    assert_eq!(
        verdict(2, 1, |step| step.sources[1] = step.sources[0]),
        "gpu 2, thread block 0, step 1: adds the sum of input 0 of gpus 1-2 to input 0 of gpu 2, \
         and so counts gpu 2 twice"
    );
    assert_eq!(
        verdict(1, 0, |step| step.sources[0] = Some(Buffer::Scratch.at(5))),
        "gpu 1, thread block 0, step 0: reads scratch 5, which no step has written"
    );
    assert_eq!(
        verdict(1, 3, |step| step.target = Some(Buffer::Output.at(3))),
        "gpu 1, thread block 0, step 3: uses 1 from output 3, but that buffer has only 3"
    );
    assert_eq!(
        verdict(1, 4, |step| step.target = None),
        "gpu 1: no step writes output 2, which holds nothing in place of the sum of input 2 of gpus 0-2"
    );
}

#[test]
fn sending_more_than_a_connection_holds_before_receiving_deadlocks() {
    let verdict = |count: u64| {
        let block = |peer| {
            let sends = (0..count).map(|at| send(peer, Buffer::Input.at(at)));
            vec![sends.chain((0..count).map(|at| receive(peer, Buffer::Output.at(at)))).collect()]
        };
        Listed(vec![block(1), block(0)]).verdict(&Goal::new(Kind::SendRecv, 2, count, 0, false))
    };
    assert_eq!(verdict(SLOTS.into()), None);
    assert_eq!(
        verdict(9).unwrap(),
        "gpu 0, thread block 0, step 8: deadlock: it waits for gpu 1 to receive, since the \
         connection is full; gpu 1, thread block 0, step 8 waits for gpu 0 to receive, since the \
         connection is full"
    );
}

#[test]
fn a_missing_dependency_is_found_even_if_this_timing_hides_it() {
    let verdict = |after| {
        let first = copy(Buffer::Input.at(0), Buffer::Scratch.at(0));
        let second = Step { after, ..copy(Buffer::Scratch.at(0), Buffer::Output.at(0)) };
        let goal = Goal::new(Kind::AllReduce, 1, 1, 0, false);
        Listed(vec![vec![vec![first], vec![second]]]).verdict(&goal)
    };
    assert_eq!(verdict(Some((0, 1))), None);
    assert!(
        verdict(None).unwrap().contains("reads scratch 0 without waiting for step 0 of thread")
    );
    assert!(verdict(Some((1, 1))).unwrap().contains("deadlock"));
    assert!(verdict(Some((0, 2))).unwrap().contains("step 1 of thread block 0, which does not"));
}

#[test]
fn in_place_the_input_of_an_all_gather_is_a_share_of_its_output() {
    let block = |rank: Rank| {
        let other = 1 - rank;
        vec![vec![
            send(other, Buffer::Input.at(0)),
            receive(other, Buffer::Output.at(other.into())),
        ]]
    };
    let goal = |is_in_place| Goal::new(Kind::AllGather, 2, 2, 0, is_in_place);
    let program = Listed(vec![block(0), block(1)]);
    assert_eq!(verify(Arc::new(program.clone()), &goal(true)).unwrap().sent, 2);
    assert!(program.verdict(&goal(false)).unwrap().starts_with("gpu 0: no step writes output 0"));
}
