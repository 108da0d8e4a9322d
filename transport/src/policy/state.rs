//! State that policies share, found by its type.

use std::any::Any;

use super::Hop;
use crate::Rng;
use crate::units::Rate;

/// At most one value of each type. Policies use one or two, so a list is the fastest map.
#[derive(Default)]
pub(crate) struct StateMap(Vec<Box<dyn Any + Send>>);

impl StateMap {
    pub(crate) fn get<T: Default + Send + 'static>(&mut self) -> &mut T {
        let position = self.0.iter().position(|value| value.is::<T>()).unwrap_or_else(|| {
            self.0.push(Box::new(T::default()));
            self.0.len() - 1
        });
        self.0[position].downcast_mut().expect("the value at this position is a T")
    }
}

/// What all policies of one endpoint share.
pub(crate) struct Shared {
    pub(crate) rng: Rng,
    pub(crate) state: StateMap,
    /// Of this endpoint's link, if it differs from what the profiles assume.
    pub(crate) rate: Option<Rate>,
    /// Of the ACK being read.
    pub(crate) hops: Vec<Hop>,
}
