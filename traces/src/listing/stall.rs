//! Why a rehearsal left something undone.

use rustc_hash::FxHashMap;

use super::calls::Call;
use super::mailboxes::{Mailboxes, Pattern};
use super::rehearsal::Stage;
use super::{Index, Listing, Work};
use crate::ParseError;
use crate::schedule::graph::Milestone;

const MOST_NAMED: usize = 4;

/// `None` if every operation finished and every send was received.
pub(super) fn explain(
    listing: &Listing,
    calls: &[Call],
    stages: &[Stage],
    mailboxes: &Mailboxes,
) -> Option<ParseError> {
    let stage = |op: Index| stages[op as usize];
    let Some(stuck) = listing.indices().find(|&op| stage(op) == Stage::Started) else {
        return mailboxes
            .untaken()
            .min()
            .map(|send| listing.error(send, "is unmatched: no receive takes it"));
    };
    let mut waits_for = vec![0; stages.len()];
    let unsent = unsent(listing, stages);
    for op in listing.indices().filter(|&op| stage(op) == Stage::Started) {
        let entry = listing.entry(op);
        if let Work::Receive { from, tag, .. } = entry.work {
            let Some(&send) = unsent.get(&(entry.rank, from, tag)) else {
                return Some(unmatched_receive(listing, op, mailboxes));
            };
            waits_for[op as usize] = send;
        }
    }
    for call in calls {
        if let Some(&absent) = call.ops.iter().find(|&&op| stage(op) == Stage::Waiting) {
            call.ops.iter().for_each(|&op| waits_for[op as usize] = absent);
        }
    }
    for dependency in &listing.dependencies {
        if let (Stage::Waiting, _) | (Stage::Started, Milestone::Finished) =
            (stage(dependency.origin), dependency.after)
        {
            waits_for[dependency.dependent as usize] = dependency.origin;
        }
    }
    Some(circle(listing, stuck, &waits_for, "a deadlock"))
}

/// For each pattern, a send that has not started and that it would accept.
fn unsent(listing: &Listing, stages: &[Stage]) -> FxHashMap<Pattern, Index> {
    let mut unsent = FxHashMap::default();
    for op in listing.indices().rev().filter(|&op| stages[op as usize] == Stage::Waiting) {
        let entry = listing.entry(op);
        if let Work::Send { to, tag, .. } = entry.work {
            for from in [Some(entry.rank), None] {
                unsent.extend([Some(tag), None].map(|tag| ((to, from, tag), op)));
            }
        }
    }
    unsent
}

fn unmatched_receive(listing: &Listing, receive: Index, mailboxes: &Mailboxes) -> ParseError {
    let rank = listing.entry(receive).rank;
    // One with a wrong tag, more likely than one that went astray or is not received yet.
    let stray = mailboxes.untaken().min_by_key(|&send| (listing.sent(send).0 != rank, send));
    let hint = stray.map(|send| format!(". Not received so far is {}", listing.name(send)));
    listing
        .error(receive, format!("is unmatched: no send is left for it{}", hint.unwrap_or_default()))
}

/// Names the circle into which `waits_for` leads from `start`.
pub(super) fn circle(
    listing: &Listing,
    start: Index,
    waits_for: &[Index],
    what: &str,
) -> ParseError {
    let next = |op: Index| waits_for[op as usize];
    let (mut is_seen, mut inside) = (vec![false; waits_for.len()], start);
    while !std::mem::replace(&mut is_seen[inside as usize], true) {
        inside = next(inside);
    }
    let others = std::iter::successors(Some(next(inside)), |&op| Some(next(op)));
    let others: Vec<_> = others.take_while(|&op| op != inside).collect();
    let link = |&op: &Index| format!("{}, which waits for ", listing.name(op));
    let mut chain: String = others.iter().take(MOST_NAMED).map(link).collect();
    if others.len() > MOST_NAMED {
        chain += &format!("{} more in turn, and they for ", others.len() - MOST_NAMED);
    }
    let end = if others.is_empty() { "itself" } else { "the first" };
    listing.error(inside, format!("is in {what}: it waits for {chain}{end}"))
}
