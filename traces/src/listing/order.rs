//! The order in which a rank's program issues its operations.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Index, Listing, stall};
use crate::ParseError;

/// The order of the file, as far as the dependencies allow it.
pub(super) fn program_order(listing: &Listing) -> Result<Vec<Index>, ParseError> {
    let (dependents, mut unmet) = listing.dependents();
    let (mut order, mut overdue) = (Vec::with_capacity(unmet.len()), BinaryHeap::new());
    for next in listing.indices() {
        overdue.extend((unmet[next as usize] == 0).then_some(Reverse(next)));
        while let Some(Reverse(op)) = overdue.pop() {
            order.push(op);
            for &(dependent, _) in dependents.get(op) {
                unmet[dependent as usize] -= 1;
                if unmet[dependent as usize] == 0 && dependent < next {
                    overdue.push(Reverse(dependent));
                }
            }
        }
    }
    let Some(stuck) = listing.indices().find(|&op| unmet[op as usize] > 0) else {
        return Ok(order);
    };
    let mut waits_for = vec![0; unmet.len()];
    for dependency in listing.dependencies.iter().filter(|it| unmet[it.origin as usize] > 0) {
        waits_for[dependency.dependent as usize] = dependency.origin;
    }
    Err(stall::circle(listing, stuck, &waits_for, "a dependency cycle"))
}
