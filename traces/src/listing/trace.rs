//! From a listing whose operations are paired up to a schedule.

use rustc_hash::{FxHashMap, FxHashSet};
use spraynet_transport::units::Duration;

use super::calls::Call;
use super::rehearsal::Message;
use super::{Dependency, Entry, Index, Listing, Naming, Work};
use crate::collectives::{Calls, Layout, Request};
use crate::schedule::Label;
use crate::schedule::graph::{GraphBuilder, Milestone, OpRef};
use crate::{Action, ParseError, Scale, Schedule};

/// A GOAL or Chakra trace, all of whose operations can finish.
#[derive(Debug)]
pub struct Trace {
    listing: Listing,
    messages: Vec<Message>,
    calls: Vec<Call>,
    /// What the user should know.
    pub warnings: Vec<String>,
}

/// The connection of a message.
#[derive(Clone, Copy)]
struct Route {
    channel: u32,
    /// The message before it on that connection.
    previous: Option<u32>,
    is_last: bool,
}

impl Trace {
    pub(super) fn new(
        listing: Listing,
        messages: Vec<Message>,
        calls: Vec<Call>,
        mut warnings: Vec<String>,
    ) -> Self {
        let is_wild =
            |&op: &Index| matches!(listing.entry(op).work, Work::Receive { from: None, .. });
        warnings.extend(listing.indices().find(is_wild).map(|op| {
            let when = "is paired before the run, with the send that an idle network brings first";
            format!("{}, like all of its kind, {when}", listing.name(op))
        }));
        let is_short = |message: &&Message| {
            let (.., sent) = listing.sent(message.send);
            matches!(listing.entry(message.receive).work, Work::Receive { bytes, .. } if bytes < sent)
        };
        warnings.extend(messages.iter().find(is_short).map(|&Message { send, receive }| {
            let (receive, send) = (listing.name(receive), listing.name(send));
            format!("{receive} is smaller than {send}; the sends' sizes count")
        }));
        Self { listing, messages, calls, warnings }
    }

    /// The number of ranks, idle ones included.
    pub fn ranks(&self) -> u32 {
        self.listing.ranks
    }

    /// The number of operations over all ranks.
    pub fn operations(&self) -> usize {
        self.listing.entries.len()
    }

    /// The number of collective calls, each counted once for all its members.
    pub fn collectives(&self) -> usize {
        self.calls.len()
    }

    /// Its collectives get the algorithms that suit `layout`.
    pub fn schedule(&self, layout: &Layout, scale: Scale) -> Result<Schedule, ParseError> {
        let listing = &self.listing;
        let mut graph = GraphBuilder::new(listing.ranks);
        let mut ops: Vec<Option<OpRef>> = vec![None; listing.entries.len()];
        let ends = self.add_messages(&mut graph, &mut ops, scale);
        let calls = self.add_calls(&mut graph, &mut ops, layout, scale)?;
        for (entry, op) in listing.entries.iter().zip(&mut ops) {
            if let Work::Compute { time, processor } = entry.work {
                *op = Some(graph.compute(entry.rank, scale.time(time), processor));
            }
        }
        let op = |index: Index| ops[index as usize].expect("each operation was added");
        for &Dependency { origin, dependent, after } in &listing.dependencies {
            let end = ends.get(&origin).filter(|_| after == Milestone::Finished);
            graph.depend(op(dependent), end.copied().unwrap_or(op(origin)), after);
        }
        Ok(calls.build(graph))
    }

    /// An eager message does not wait for its receive. So that is posted at the start, and an empty
    /// computation takes its place. Returns the ends of those whose start is awaited as well.
    fn add_messages(
        &self,
        graph: &mut GraphBuilder,
        ops: &mut [Option<OpRef>],
        scale: Scale,
    ) -> FxHashMap<Index, OpRef> {
        let listing = &self.listing;
        let on_starts = listing.dependencies.iter().filter(|it| it.after == Milestone::Started);
        let awaited_starts: FxHashSet<Index> = on_starts.map(|it| it.origin).collect();
        let (mut ends, mut added) = (FxHashMap::default(), Vec::<[OpRef; 2]>::new());
        for (&message, route) in self.messages.iter().zip(self.routes()) {
            let [send, receive] = [message.send, message.receive].map(|op| {
                let Entry { rank, origin, .. } = listing.entry(op);
                let label = u32::try_from(origin).map_or(
                    Label::None,
                    match listing.naming {
                        Naming::Lines => Label::Line,
                        Naming::Nodes(_) => Label::Node,
                    },
                );
                graph.push(rank, self.action(message, route, op == message.send, scale), label)
            });
            if send.rank() == receive.rank() {
                graph.depend(receive, send, Milestone::Finished);
            } else if let Some(earlier) = route.previous.map(|it| added[it as usize]) {
                // A connection has no tags, so both of its ends must keep to one order.
                graph.depend(send, earlier[0], Milestone::Started);
                graph.depend(receive, earlier[1], Milestone::Started);
            }
            added.push([send, receive]);
            let mut start = receive;
            if listing.sent(message.send).2 <= listing.longest_eager
                || send.rank() == receive.rank()
            {
                let nothing = Action::Compute(Duration::ZERO);
                let end = graph.op(receive.rank(), nothing);
                graph.depend(end, receive, Milestone::Finished);
                start = end;
                if awaited_starts.contains(&message.receive) {
                    start = graph.op(receive.rank(), nothing);
                    graph.depend(end, start, Milestone::Finished);
                    ends.insert(message.receive, end);
                }
            }
            ops[message.send as usize] = Some(send);
            ops[message.receive as usize] = Some(start);
        }
        ends
    }

    /// Each tag of a pair of ranks gets a connection, so that only what MPI orders is ordered.
    fn routes(&self) -> Vec<Route> {
        let (mut latest, mut channels) = (FxHashMap::default(), FxHashMap::default());
        let mut routes: Vec<Route> = Vec::with_capacity(self.messages.len());
        for (number, message) in (0..).zip(&self.messages) {
            let from = self.listing.entry(message.send).rank;
            let (to, tag, _) = self.listing.sent(message.send);
            let previous = latest.insert((from, to, tag), number);
            let channel = match previous {
                Some(previous) => {
                    routes[previous as usize].is_last = false;
                    routes[previous as usize].channel
                }
                None => *channels.entry((from, to)).and_modify(|last| *last += 1).or_insert(0),
            };
            routes.push(Route { channel, previous, is_last: true });
        }
        routes
    }

    fn action(&self, message: Message, route: Route, is_send: bool, scale: Scale) -> Action {
        let from = self.listing.entry(message.send).rank;
        let (to, _, bytes) = self.listing.sent(message.send);
        let (bytes, channel, last) = (scale.bytes(bytes), route.channel, route.is_last);
        match is_send {
            _ if from == to => Action::Compute(Duration::ZERO),
            true => Action::Send { to, channel, bytes, last },
            false => Action::Receive { from, channel, bytes, last },
        }
    }

    fn add_calls(
        &self,
        graph: &mut GraphBuilder,
        ops: &mut [Option<OpRef>],
        layout: &Layout,
        scale: Scale,
    ) -> Result<Calls, ParseError> {
        let mut calls = Calls::new(layout);
        for of_group in self.calls.chunk_by(|a, b| a.group == b.group) {
            let refuse = |call: &Call, error| {
                self.listing.error(call.ops[0], format!("cannot run: {error}"))
            };
            let members = &self.listing.groups[of_group[0].group as usize].members;
            let group = calls.group(members).map_err(|error| refuse(&of_group[0], error))?;
            for call in of_group {
                let request = Request::new(call.kind, scale.bytes(call.size));
                let added =
                    calls.add(graph, group, &request).map_err(|error| refuse(call, error))?;
                call.ops.iter().zip(added).for_each(|(&op, added)| ops[op as usize] = Some(added));
            }
        }
        Ok(calls)
    }
}
