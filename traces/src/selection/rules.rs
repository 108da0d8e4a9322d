//! Whether a file serves a call, by the rules of the selector that is built into MSCCL's executor.

use crate::msccl::Header;

/// The arguments of one call of a collective.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// One of [`Call::COLLECTIVES`].
    pub collective: &'static str,
    /// Of the communicator.
    pub ranks: u32,
    /// NCCL's argument, in elements.
    pub count: u64,
    /// One of [`Call::TYPES`].
    pub element_bytes: u8,
    /// It averages, or reduces with an operation of the user's.
    pub scales: bool,
    /// Its input and output overlap.
    pub in_place: bool,
}

/// Why a file does not serve a call. It displays as a clause about the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Mismatch {
    #[error("it is for {0}")]
    Collective(&'static str),
    #[error("it is for {0} ranks")]
    Ranks(u32),
    #[error("it serves only {} calls", if *in_place { "in-place" } else { "out-of-place" })]
    Placement { in_place: bool },
    #[error("MSCCL runs neither avg nor operations of the user's")]
    Operation,
    #[error("the count is 0")]
    Empty,
    #[error("{bytes} bytes are below its minBytes of {least}")]
    TooSmall { bytes: u64, least: u64 },
    #[error("{bytes} bytes are above its maxBytes of {most}")]
    TooLarge { bytes: u64, most: u64 },
    #[error("{elements} elements are not divisible by its nchunksperloop of {chunks}")]
    Indivisible { elements: u64, chunks: u32 },
}

impl Call {
    /// In the order of `mscclFunc_t`.
    pub const COLLECTIVES: [&str; 11] = [
        "reduce",
        "broadcast",
        "allreduce",
        "reducescatter",
        "allgather",
        "send",
        "recv",
        "gather",
        "scatter",
        "alltoall",
        "alltoallv",
    ];

    /// Names and bytes, in the order of `ncclDataType_t`.
    pub const TYPES: [(&str, u8); 12] = [
        ("int8", 1),
        ("uint8", 1),
        ("int32", 4),
        ("uint32", 4),
        ("int64", 8),
        ("uint64", 8),
        ("float16", 2),
        ("float32", 4),
        ("float64", 8),
        ("bfloat16", 2),
        ("fp8e4m3", 1),
        ("fp8e5m2", 1),
    ];

    /// The size that `minBytes` and `maxBytes` bound.
    pub fn bytes(&self) -> u64 {
        self.elements().saturating_mul(self.element_bytes.into())
    }

    /// The size as nccl-tests and tuning tables count it.
    pub(super) fn whole_bytes(&self) -> u64 {
        let is_share = matches!(self.collective, "gather" | "scatter");
        self.bytes().saturating_mul(if is_share { self.ranks.into() } else { 1 })
    }

    fn elements(&self) -> u64 {
        let is_share = matches!(self.collective, "allgather" | "reducescatter" | "alltoall");
        self.count.saturating_mul(if is_share { self.ranks.into() } else { 1 })
    }

    /// The first rule that keeps a file with this header from serving it.
    pub fn mismatch(&self, header: &Header) -> Option<Mismatch> {
        let (elements, bytes, chunks) = (self.elements(), self.bytes(), header.chunks);
        let (&least, &most) = (header.sizes.start(), header.sizes.end());
        Some(if header.collective != self.collective {
            Mismatch::Collective(header.collective)
        } else if header.ranks != self.ranks {
            Mismatch::Ranks(header.ranks)
        } else if !header.serves_placement(self.in_place) {
            Mismatch::Placement { in_place: header.in_place }
        } else if self.scales {
            Mismatch::Operation
        } else if self.count == 0 {
            Mismatch::Empty
        } else if bytes < least {
            Mismatch::TooSmall { bytes, least }
        } else if bytes > most {
            Mismatch::TooLarge { bytes, most }
        } else if !elements.is_multiple_of(chunks.into()) {
            Mismatch::Indivisible { elements, chunks }
        } else {
            return None;
        })
    }
}

impl Header {
    pub(super) fn serves_placement(&self, in_place: bool) -> bool {
        if in_place { self.in_place } else { self.out_of_place }
    }
}
