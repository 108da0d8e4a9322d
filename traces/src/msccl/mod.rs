//! MSCCL's algorithms: for each GPU, thread blocks that each run a list of steps.

mod counts;
mod program;
#[cfg(test)]
mod tests;
mod xml;

use std::ops::RangeInclusive;
use std::sync::Arc;

pub use xml::parse_algorithm;
pub(crate) use xml::parse_header;

use crate::collectives::{Kind, Protocol};
use crate::schedule::blocks::{Peer, Step};

/// What an MSCCL file holds.
#[derive(Clone, Debug)]
pub struct Algorithm {
    /// What selects it.
    pub header: Header,
    /// By rank.
    gpus: Arc<[Vec<Block>]>,
}

/// The attributes of `<algo>`.
#[derive(Clone, Debug)]
pub struct Header {
    /// May be empty.
    pub name: String,
    /// As the current dialect spells it.
    pub collective: &'static str,
    /// `None` if the collective does not say what each rank must end with, as `custom`.
    pub kind: Option<Kind>,
    /// How its data is framed.
    pub protocol: Protocol,
    /// `ngpus`.
    pub ranks: u32,
    /// `nchannels`.
    pub channels: u32,
    /// Into how many chunks the size is cut.
    pub chunks: u32,
    /// Whether it serves calls whose input and output overlap.
    pub in_place: bool,
    /// Whether it serves the others.
    pub out_of_place: bool,
    /// The sizes that it serves, as nccl-tests counts them.
    pub sizes: RangeInclusive<u64>,
    /// Whether it is of the dialect of microsoft/msccl, which MSCCL's scheduler rejects.
    pub is_old_dialect: bool,
}

#[derive(Debug)]
struct Block {
    line: usize,
    /// Whom it sends to, and receives from.
    peers: [Option<Peer>; 2],
    /// With offsets and lengths in chunks, each with its line.
    steps: Vec<(Step, usize)>,
}

impl Algorithm {
    /// The number of steps over all ranks.
    pub fn steps(&self) -> usize {
        self.all_steps().count()
    }

    /// The number of chunks that all ranks send together.
    pub fn chunks_sent(&self) -> u64 {
        self.all_steps().filter(|step| step.send.is_some()).map(|step| step.len).sum()
    }

    /// The number of steps that send.
    pub fn messages(&self) -> usize {
        self.all_steps().filter(|step| step.send.is_some()).count()
    }

    fn all_steps(&self) -> impl Iterator<Item = &Step> {
        self.gpus.iter().flatten().flat_map(|block| &block.steps).map(|(step, _)| step)
    }
}
