//! Which collectives of different ranks are one call: the n-th of each member of a group.

use std::collections::BTreeMap;

use super::{Index, Listing, MAX_BYTES, Work};
use crate::ParseError;
use crate::collectives::Kind;
use crate::schedule::graph::Milestone;

#[derive(Debug)]
pub(super) struct Call {
    pub(super) group: u32,
    pub(super) kind: Kind,
    /// As in nccl-tests.
    pub(super) size: u64,
    /// In the order of the group's members.
    pub(super) ops: Vec<Index>,
}

/// The calls of each group, in their order. Each is made to wait for the one before it.
pub(super) fn gather(
    listing: &mut Listing,
    order: &[Index],
    warnings: &mut Vec<String>,
) -> Result<Vec<Call>, ParseError> {
    let mut issued = BTreeMap::<_, Vec<Index>>::new();
    for &op in order {
        let entry = listing.entry(op);
        if let Work::Collective { group, .. } = entry.work {
            if listing.groups[group as usize].members.binary_search(&entry.rank).is_err() {
                let group = &listing.groups[group as usize].name;
                return Err(listing.error(op, format!("is on {group}, which lacks that rank")));
            }
            issued.entry((group, entry.rank)).or_default().push(op);
        }
    }
    let (mut calls, mut uneven) = (Vec::new(), None);
    for (number, group) in (0..).zip(&listing.groups) {
        let lists = group.members.iter().map(|&rank| issued.get(&(number, rank)));
        let lists: Vec<&[Index]> = lists.map(|list| list.map_or(&[][..], Vec::as_slice)).collect();
        let longest = lists.iter().copied().rev().max_by_key(|list| list.len()).unwrap_or_default();
        for (turn, &first) in longest.iter().enumerate() {
            let (kind, size) = request(listing, first);
            let mut call = Call { group: number, kind, size, ops: Vec::new() };
            for (rank, list) in group.members.iter().zip(&lists) {
                let Some(&op) = list.get(turn) else {
                    let cause = format!(
                        "has no counterpart at rank {rank}, which has only {turn} collectives on {}; its file may be cut off",
                        group.name
                    );
                    return Err(listing.error(first, cause));
                };
                let (its_kind, its_size) = request(listing, op);
                if its_kind != kind {
                    let (other, name) = (listing.name(op), &group.name);
                    let cause = format!("meets {other}: each is collective {} on {name}", turn + 1);
                    return Err(listing.error(first, cause));
                }
                if its_size > MAX_BYTES {
                    return Err(
                        listing.error(op, format!("is past the limit of {MAX_BYTES} bytes"))
                    );
                }
                uneven = uneven.or((its_size != size).then_some(op));
                call.size = call.size.max(its_size);
                call.ops.push(op);
            }
            calls.push(call);
        }
    }
    warnings.extend(uneven.map(|op| {
        format!("{} differs in size from its counterparts; the largest counts", listing.name(op))
    }));
    for pair in issued.values().flat_map(|list| list.windows(2)) {
        listing.depend(pair[1], pair[0], Milestone::Finished)?;
    }
    Ok(calls)
}

fn request(listing: &Listing, op: Index) -> (Kind, u64) {
    let Work::Collective { group, kind, size, is_share } = listing.entry(op).work else {
        unreachable!("only collectives were listed");
    };
    let shares = if is_share { listing.groups[group as usize].members.len() } else { 1 };
    (kind, size * shares as u64)
}
