//! Reading the XML of both dialects: `algo` > `gpu` > `tb` > `step`.

use std::collections::BTreeSet;

use super::{Algorithm, Block, Header};
use crate::collectives::{Kind, Protocol};
use crate::schedule::blocks::{Buffer, Peer, Place, Step};
use crate::text::{ParseError, keyword};
use crate::xml::{self, Document, Element};
use crate::{MAX_RANKS, Rank};

/// Above what any executor takes: theirs are 32 channels, 1,024 blocks and 16-bit offsets.
const MAX_CHANNELS: i64 = 256;
const MAX_BLOCKS: usize = 4096;
const MAX_CHUNKS: i64 = 1 << 20;
/// The old dialect's upper bound, if it names none.
const OLD_MAX_BYTES: u64 = 128 << 20;

const PROTOCOLS: [(&str, Protocol); 3] =
    [("Simple", Protocol::Simple), ("LL", Protocol::Ll), ("LL128", Protocol::Ll128)];
const BUFFERS: [(&str, Buffer); 3] =
    [("i", Buffer::Input), ("o", Buffer::Output), ("s", Buffer::Scratch)];
const COLLECTIVES: [(&str, Option<Kind>); 12] = [
    ("allreduce", Some(Kind::AllReduce)),
    ("allgather", Some(Kind::AllGather)),
    ("reducescatter", Some(Kind::ReduceScatter)),
    ("alltoall", Some(Kind::AllToAll)),
    ("broadcast", Some(Kind::Broadcast)),
    ("reduce", Some(Kind::Reduce)),
    ("gather", Some(Kind::Gather)),
    ("scatter", Some(Kind::Scatter)),
    ("send", None),
    ("recv", None),
    ("alltoallv", None),
    ("custom", None),
];

const RECEIVES: u8 = 1;
const READS_SOURCE: u8 = 2;
const READS_TARGET: u8 = 4;
const STORES: u8 = 8;
const SENDS: u8 = 16;

/// A step adds up all that it receives and reads.
const TYPES: [(&str, u8); 10] = [
    ("s", READS_SOURCE | SENDS),
    ("r", RECEIVES | STORES),
    ("rcs", RECEIVES | STORES | SENDS),
    ("rrs", RECEIVES | READS_SOURCE | SENDS),
    ("rrc", RECEIVES | READS_SOURCE | STORES),
    ("rrcs", RECEIVES | READS_SOURCE | STORES | SENDS),
    ("cpy", READS_SOURCE | STORES),
    ("re", READS_SOURCE | READS_TARGET | STORES),
    ("ra", READS_SOURCE | READS_TARGET | STORES),
    ("nop", 0),
];

/// Reads an MSCCL file. Whether its steps do their job is for [`Algorithm::verify`] to say.
pub fn parse_algorithm(text: &str) -> Result<Algorithm, ParseError> {
    let Document { root, unclosed } = xml::parse(text)?;
    if let Some(error) = unclosed {
        return Err(error);
    }
    let header = header(&root)?;
    let gpus = numbered(&root, "gpu", "id", "the algorithm")?;
    if gpus.len() != header.ranks as usize {
        let (ranks, found) = (header.ranks, gpus.len());
        return Err(root.error(format!("has ngpus=\"{ranks}\", but {found} <gpu> elements")));
    }
    let gpus = (0..).zip(gpus).map(|(rank, gpu)| blocks(gpu, rank, &header));
    Ok(Algorithm { gpus: gpus.collect::<Result<_, _>>()?, header })
}

/// Reads what selects an MSCCL file. Of the rest, it checks only that it is whole XML.
pub(crate) fn parse_header(text: &str) -> Result<Header, ParseError> {
    match xml::parse(text)? {
        Document { root, .. } if !root.is("algo") => Err(root.error("is no MSCCL algorithm")),
        Document { root, unclosed } => unclosed.map_or_else(|| header(&root), Err),
    }
}

fn header(algo: &Element) -> Result<Header, ParseError> {
    let is_old_dialect = algo.get("outofplace").is_none();
    let in_place = flag(algo, "inplace")?;
    let out_of_place = if is_old_dialect { !in_place } else { flag(algo, "outofplace")? };
    if !in_place && !out_of_place {
        return Err(algo.error("serves no call: set inplace or outofplace to 1"));
    }
    let bound = |key, old_default| match algo.get(key) {
        None if is_old_dialect => Ok(old_default),
        _ => algo.whole(key, 0..=i64::MAX).map(|bytes| bytes as u64),
    };
    let most = match bound("maxBytes", OLD_MAX_BYTES)? {
        most if is_old_dialect => most.saturating_sub(1),
        0 => u64::MAX,
        most => most,
    };
    let (collective, kind) = match keyword(&algo.required("coll")?.replace('_', ""), &COLLECTIVES) {
        Some(entry) => entry,
        None => ("", algo.choice("coll", &COLLECTIVES)?),
    };
    Ok(Header {
        name: algo.get("name").unwrap_or_default().to_owned(),
        collective,
        kind,
        protocol: algo.choice("proto", &PROTOCOLS)?,
        ranks: algo.whole("ngpus", 1..=MAX_RANKS.into())? as u32,
        channels: algo.whole("nchannels", 1..=MAX_CHANNELS)? as u32,
        chunks: algo.whole("nchunksperloop", 1..=MAX_CHUNKS)? as u32,
        in_place,
        out_of_place,
        sizes: bound("minBytes", 0)?..=most,
        is_old_dialect,
    })
}

fn flag(element: &Element, key: &str) -> Result<bool, ParseError> {
    Ok(element.whole(key, 0..=1)? == 1)
}

/// The children of one name in the order of their numbers, which must count from 0 with no gap.
fn numbered<'a>(
    parent: &'a Element<'a>,
    name: &str,
    key: &str,
    owner: &str,
) -> Result<Vec<&'a Element<'a>>, ParseError> {
    let children = parent.children.iter().filter(|it| it.name.eq_ignore_ascii_case(name));
    let children = children.map(|child| Ok((child.whole(key, 0..=i32::MAX.into())?, child)));
    let mut children: Vec<_> = children.collect::<Result<_, ParseError>>()?;
    children.sort_by_key(|&(number, _)| number);
    let noun = if name == "tb" { "thread block" } else { name };
    match (0..).zip(&children).find(|&(expected, &(number, _))| number != expected) {
        Some((expected, &(number, child))) => Err(ParseError::at(
            child.line,
            match number < expected {
                true => format!("{owner}, {noun} {number}: it is there twice"),
                false => {
                    format!("{owner}, {noun} {expected}: it is missing before {noun} {number}")
                }
            },
        )),
        None => Ok(children.into_iter().map(|(_, child)| child).collect()),
    }
}

fn blocks(gpu: &Element, rank: Rank, header: &Header) -> Result<Vec<Block>, ParseError> {
    let scratch = gpu.whole("s_chunks", 0..=i32::MAX.into())?;
    let blocks = numbered(gpu, "tb", "id", &format!("gpu {rank}"))?;
    if blocks.len() > MAX_BLOCKS {
        return Err(gpu.error(format!("is past the limit of {MAX_BLOCKS} thread blocks")));
    }
    let steps = blocks.iter().enumerate().map(|(number, block)| {
        numbered(block, "step", "s", &format!("gpu {rank}, thread block {number}"))
    });
    let steps: Vec<_> = steps.collect::<Result<_, _>>()?;
    let announced =
        steps.iter().map(|steps| announcements(steps)).collect::<Result<Vec<_>, _>>()?;
    let mut ends = BTreeSet::new();
    let block = |(block, steps): (&&Element, &Vec<&Element>)| {
        let channel = block.whole("chan", 0..=MAX_CHANNELS - 1)? as u32;
        let mut peer = |key| match block.whole(key, -1..=i64::from(header.ranks) - 1)? {
            -1 => Ok(None),
            peer if peer == i64::from(rank) => {
                Err(block.error(format!("has its own gpu as {key}")))
            }
            peer if !ends.insert((key, peer, channel)) => Err(block.error(format!(
                "is the second of gpu {rank} with {key}=\"{peer}\" on channel {channel}"
            ))),
            peer => Ok(Some(Peer { rank: peer as Rank, channel })),
        };
        let (send, receive) = (peer("send")?, peer("recv")?);
        let context = Context { rank, send, receive, scratch, announced: &announced };
        let steps = steps.iter().map(|step| Ok((context.step(step)?, step.line)));
        let steps = closed(steps.collect::<Result<_, ParseError>>()?);
        Ok(Block { line: block.line, peers: [send, receive], steps })
    };
    blocks.iter().zip(&steps).map(block).collect()
}

/// Marks the steps after which a block has no more use for their connections.
fn closed(mut steps: Vec<(Step, usize)>) -> Vec<(Step, usize)> {
    let (mut sends_later, mut receives_later) = (false, false);
    for (step, _) in steps.iter_mut().rev() {
        let (sends, receives) = (step.send.is_some(), step.receive.is_some());
        step.closes = !(sends && sends_later || receives && receives_later);
        sends_later |= sends;
        receives_later |= receives;
    }
    steps
}

/// The steps after which a block tells the others how far it is.
fn announcements(steps: &[&Element]) -> Result<Vec<u32>, ParseError> {
    let announced =
        (0..).zip(steps).map(|(index, step)| Ok(flag(step, "hasdep")?.then_some(index)));
    announced.filter_map(Result::transpose).collect()
}

/// What a step's block and GPU say.
struct Context<'a> {
    rank: Rank,
    send: Option<Peer>,
    receive: Option<Peer>,
    scratch: i64,
    /// By block.
    announced: &'a [Vec<u32>],
}

impl Context<'_> {
    /// Attributes that a step's type does not use hold filler, and are not read.
    fn step(&self, step: &Element) -> Result<Step, ParseError> {
        let parts = step.choice("type", &TYPES)?;
        let len = if parts == 0 { 0 } else { step.whole("cnt", 0..=MAX_CHUNKS)? };
        let place = |part: u8, [buffer, offset]: [&str; 2]| {
            if parts & part == 0 {
                return Ok(None);
            }
            let (buffer, offset) =
                (step.choice(buffer, &BUFFERS)?, step.whole(offset, 0..=i32::MAX.into())?);
            if buffer == Buffer::Scratch && offset + len > self.scratch {
                let (end, scratch) = (offset + len, self.scratch);
                return Err(
                    step.error(format!("needs {end} chunks of scratch, and s_chunks is {scratch}"))
                );
            }
            Ok(Some(Place { buffer, offset: offset as u64 }))
        };
        let peer = |part: u8, peer: Option<Peer>, key| match (parts & part != 0, peer) {
            (true, None) => Err(step.error(format!("needs a peer, but its <tb> has {key}=\"-1\""))),
            (is_used, peer) => Ok(peer.filter(|_| is_used)),
        };
        let (source, target) = (["srcbuf", "srcoff"], ["dstbuf", "dstoff"]);
        Ok(Step {
            receive: peer(RECEIVES, self.receive, "recv")?,
            sources: [place(READS_SOURCE, source)?, place(READS_TARGET, target)?],
            target: place(STORES, target)?,
            send: peer(SENDS, self.send, "send")?,
            len: len as u64,
            after: self.dependency(step)?,
            ..Step::default()
        })
    }

    /// A block, and how many of its steps it has finished when it announces the awaited one.
    fn dependency(&self, step: &Element) -> Result<Option<(u32, u32)>, ParseError> {
        let Ok(block) = u32::try_from(step.whole("depid", -1..=self.announced.len() as i64 - 1)?)
        else {
            return Ok(None);
        };
        let awaited = step.whole("deps", 0..=i32::MAX.into())? as u32;
        let announced = &self.announced[block as usize];
        match announced.get(announced.partition_point(|&index| index < awaited)) {
            Some(index) => Ok(Some((block, index + 1))),
            None => Err(step.error(format!(
                "waits for ever for gpu {}, thread block {block}, step {awaited}: that step is missing, or lacks hasdep=\"1\"",
                self.rank
            ))),
        }
    }
}
