//! Collectives as operations of a graph.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{
    Choice, Collective, CollectiveError, Communicator, Kind, Layout, MAX_CHANNELS, Request,
};
use crate::schedule::Label;
use crate::schedule::graph::{GraphBuilder, Milestone, OpRef};
use crate::schedule::nested::{Call, Nested, Seat};
use crate::{Action, Rank, Schedule};

/// The channels of a graph's own messages lie below.
const FIRST_CHANNEL: u32 = 1 << 31;

/// Names a communicator within one [`Calls`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct GroupId(u32);

struct Group {
    communicator: Communicator,
    /// The latest call, and each member's operation in it.
    latest: Option<(usize, Vec<OpRef>)>,
}

/// All that tells two calls apart: the group, kind, size, root, skew, seed, direction and choice.
type Signature = (GroupId, Kind, u64, Rank, u64, u64, bool, Choice);

/// Collects the collectives of a graph. Calls that are alike share their program.
pub(crate) struct Calls {
    layout: Layout,
    groups: Vec<Group>,
    planned: FxHashMap<Signature, Collective>,
    calls: Vec<Call>,
    seats: Vec<Vec<Seat>>,
    flows: u64,
    bytes: u64,
}

impl Calls {
    pub(crate) fn new(layout: &Layout) -> Self {
        let (groups, planned, calls, flows, bytes) = Default::default();
        let seats = vec![Vec::new(); layout.ranks as usize];
        Self { layout: layout.clone(), groups, planned, calls, seats, flows, bytes }
    }

    /// A new communicator, with connections of its own. `members` are different ranks of the job.
    pub(crate) fn group(&mut self, members: &[Rank]) -> Result<GroupId, CollectiveError> {
        let id = self.groups.len() as u32;
        let first_channel =
            id.checked_mul(MAX_CHANNELS).and_then(|it| it.checked_add(FIRST_CHANNEL));
        let too_many = || CollectiveError::new("file", "there are more than 2^25 communicators");
        let mut communicator = Communicator::new(&self.layout, members, None)?;
        communicator.first_channel = first_channel.ok_or_else(too_many)?;
        self.groups.push(Group { communicator, latest: None });
        Ok(GroupId(id))
    }

    /// Adds one operation for each member, in the group's order.
    ///
    /// As in NCCL, a rank runs the calls of one group one after another, in the order of adding.
    pub(crate) fn add(
        &mut self,
        graph: &mut GraphBuilder,
        id: GroupId,
        request: &Request,
    ) -> Result<Vec<OpRef>, CollectiveError> {
        let group = &mut self.groups[id.0 as usize];
        let &Request { kind, size, root, skew, seed, is_reversed, .. } = request;
        let choice = group.communicator.choose(request)?;
        let signature = (id, kind, size, root, skew.to_bits(), seed, is_reversed, choice);
        let Collective { kernel, totals, .. } = match self.planned.entry(signature) {
            Entry::Occupied(planned) => planned.into_mut(),
            Entry::Vacant(slot) => slot.insert(group.communicator.plan(request)?),
        };
        // Leaves room for the graph's own messages.
        let bytes = self.bytes.checked_add(totals.bytes).filter(|&bytes| bytes < 1 << 63);
        self.bytes = bytes.ok_or(CollectiveError::size(size))?;
        self.flows += totals.flows;

        let call = self.calls.len();
        let mut add = |(member, &rank): (Rank, &Rank)| {
            let op = graph.push(rank, Action::Compute(Default::default()), Label::Call(kind));
            self.seats[rank as usize].push(Seat { op: op.id(), call: call as u32, member });
            op
        };
        let ops: Vec<OpRef> = (0..).zip(kernel.members.iter()).map(&mut add).collect();
        self.calls.push(Call { kernel: kernel.clone(), is_last: true });
        if let Some((earlier, before)) = group.latest.replace((call, ops.clone())) {
            self.calls[earlier].is_last = false;
            for (&op, before) in ops.iter().zip(before) {
                graph.depend(op, before, Milestone::Finished);
            }
        }
        Ok(ops)
    }

    pub(crate) fn build(self, graph: GraphBuilder) -> Schedule {
        let nested = Nested { outer: graph.build(), calls: self.calls, seats: self.seats };
        Schedule::from_nested(Arc::new(nested), self.flows, self.bytes)
    }
}
