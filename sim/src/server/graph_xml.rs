//! NCCL's graph XML, as `NCCL_GRAPH_DUMP_FILE` writes it and `NCCL_GRAPH_FILE` reads it.

use spraynet_traces::ParseError;
use spraynet_traces::text::quote;
use spraynet_traces::xml::{self, Element};

/// NCCL's `MAXCHANNELS`.
const MOST_CHANNELS: usize = 64;
const RING_PATTERN: i64 = 4;

/// The rings of a graph file.
#[derive(Debug, PartialEq, Eq)]
pub struct GraphFile {
    /// At least one, and all with the same GPUs.
    pub rings: Vec<Channel>,
    /// How many graphs it has for other algorithms, which are not read.
    pub other_graphs: usize,
    /// What the user should know about it.
    pub warnings: Vec<String>,
}

/// The way of one ring through a server.
#[derive(Debug, PartialEq, Eq)]
pub struct Channel {
    /// NCCL's numbers of the GPUs, in order.
    pub gpus: Vec<u32>,
    /// NCCL's numbers of the NICs by which it enters and leaves, if it spans servers.
    pub nics: Option<(u32, u32)>,
    /// Where the file has it.
    pub line: usize,
}

/// Reads the graph whose pattern is a ring.
pub fn parse_graph_xml(text: &str) -> Result<GraphFile, ParseError> {
    let document = xml::parse(text)?;
    let root = &document.root;
    if !root.is("graphs") {
        return Err(root.error("is not the <graphs> that opens NCCL's graph XML"));
    }
    let mut warnings = Vec::new();
    match document.unclosed {
        // People post the ring alone, and what follows it is of no use to us.
        Some(error) if error.line == Some(root.line) && !root.children.is_empty() => {
            warnings.push(format!("line {}: {error}", root.line));
        }
        Some(error) => return Err(error),
        None => {}
    }
    let graphs: Vec<_> = root.children.iter().filter(|child| child.is("graph")).collect();
    let patterns = graphs.iter().map(|graph| graph.whole("pattern", 0..=99));
    let ring = patterns.collect::<Result<Vec<_>, _>>()?.iter().position(|&it| it == RING_PATTERN);
    let graph =
        graphs[ring.ok_or(root.error("has no ring, which is a <graph> with pattern=\"4\""))?];

    let count = graph.children.len();
    if !(1..=MOST_CHANNELS).contains(&count) {
        return Err(graph.error(format!("has {count} channels; a ring has 1 to {MOST_CHANNELS}")));
    }
    if graph.get("nchannels").is_some_and(|declared| declared.parse() != Ok(count)) {
        let line = graph.line;
        warnings.push(format!(
            "line {line}: nchannels is not {count}, the number of channels that follow"
        ));
    }
    let rings = graph.children.iter().map(channel).collect::<Result<Vec<_>, _>>()?;
    if let Some(odd) = rings.iter().find(|ring| sorted(&ring.gpus) != sorted(&rings[0].gpus)) {
        return Err(ParseError::at(odd.line, "<channel> has other GPUs than the first one"));
    }
    Ok(GraphFile { rings, other_graphs: graphs.len() - 1, warnings })
}

fn channel(channel: &Element) -> Result<Channel, ParseError> {
    let (nics, gpus) = match &channel.children[..] {
        _ if !channel.is("channel") => return Err(channel.error("stands where a <channel> must")),
        [entry, gpus @ .., exit] if entry.is("net") && exit.is("net") => {
            (Some((dev(entry)?, dev(exit)?)), gpus)
        }
        gpus => (None, gpus),
    };
    if let Some(odd) = gpus.iter().find(|child| !child.is("gpu")) {
        return Err(
            odd.error("is out of place: a channel lists <gpu>s, between two <net>s or none")
        );
    }
    let gpus = gpus.iter().map(dev).collect::<Result<Vec<_>, _>>()?;
    if let Some(pair) = sorted(&gpus).windows(2).find(|pair| pair[0] == pair[1]) {
        return Err(channel.error(format!("lists GPU {} twice", pair[0])));
    } else if gpus.is_empty() {
        return Err(channel.error("has no <gpu>"));
    }
    Ok(Channel { gpus, nics, line: channel.line })
}

/// Its top byte tells apart the hosts of one NVLink domain, and is 0 for a single host.
fn dev(element: &Element) -> Result<u32, ParseError> {
    let text = element.required("dev")?;
    u32::from_str_radix(text.to_ascii_lowercase().trim_start_matches("0x"), 16).map_err(|_| {
        element.error(format!(
            "has dev={}; use the hexadecimal number of a device of one host",
            quote(text)
        ))
    })
}

fn sorted(gpus: &[u32]) -> Vec<u32> {
    let mut gpus = gpus.to_vec();
    gpus.sort_unstable();
    gpus
}
