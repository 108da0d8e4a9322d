//! One way to carry out a call, and its spelling: `tree/LL/4`, `ring`, `nccl` or `msccl:FILE`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::collectives::{Algorithm, MAX_CHANNELS, Protocol};
use crate::text::{keyword, quote};

const FILE_PREFIX: &str = "msccl:";
const NCCLS_OWN: &str = "nccl";

/// A candidate in a tuning.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub enum Pick {
    /// An MSCCL file, by its name.
    File(String),
    /// An algorithm of NCCL's or of ours.
    BuiltIn(Setting),
}

/// What is `None` is left to NCCL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Setting {
    /// The algorithm.
    pub method: Option<Method>,
    /// The protocol.
    pub protocol: Option<Protocol>,
    /// From 1 to [`MAX_CHANNELS`].
    pub channels: Option<u32>,
}

/// An algorithm that NCCL has, or we have, or both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Method {
    name: &'static str,
    /// What the simulator and the real back ends run for it.
    pub ours: Option<Algorithm>,
    /// Its row in the cost table that NCCL shows a tuner.
    pub nccl_row: Option<usize>,
}

/// The rows are those of `nccl_tuner.h`.
const METHODS: [Method; 10] = [
    Method::new("tree", Some(Algorithm::Tree), Some(0)),
    Method::new("ring", Some(Algorithm::Ring), Some(1)),
    Method::new("collnet-direct", None, Some(2)),
    Method::new("collnet-chain", None, Some(3)),
    Method::new("nvls", None, Some(4)),
    Method::new("nvls-tree", None, Some(5)),
    Method::new("pat", None, Some(6)),
    Method::new("direct", Some(Algorithm::Direct), None),
    Method::new("halving-doubling", Some(Algorithm::HalvingDoubling), None),
    Method::new("hierarchical", Some(Algorithm::Hierarchical), None),
];

impl Method {
    const fn new(name: &'static str, ours: Option<Algorithm>, nccl_row: Option<usize>) -> Self {
        Self { name, ours, nccl_row }
    }

    /// Also as `NCCL_ALGO` spells it.
    pub fn named(word: &str) -> Option<Self> {
        let plain = |name: &str| name.replace(['-', '_'], "").to_lowercase();
        METHODS.into_iter().find(|method| plain(method.name) == plain(word))
    }
}

impl Setting {
    /// Whether stock NCCL can run it.
    pub fn is_in_nccl(&self) -> bool {
        self.method.is_none_or(|it| it.nccl_row.is_some() || it.ours == Some(Algorithm::Direct))
    }

    /// Whether our back ends can run it.
    pub fn is_ours(&self) -> bool {
        self.method.is_none_or(|it| it.ours.is_some())
    }

    /// Takes in an algorithm, a protocol or a number of channels. Fails if it has one already.
    pub fn add(&mut self, word: &str) -> Option<()> {
        let protocols = Protocol::ALL.map(|protocol| (protocol.name(), protocol));
        let is_new = if let Some(method) = Method::named(word) {
            self.method.replace(method).is_none()
        } else if let Some((_, protocol)) = keyword(word, &protocols) {
            self.protocol.replace(protocol).is_none()
        } else {
            let channels = word.parse().ok().filter(|it| (1..=MAX_CHANNELS).contains(it))?;
            self.channels.replace(channels).is_none()
        };
        is_new.then_some(())
    }
}

impl Pick {
    /// Whether stock NCCL can run it.
    pub fn is_in_nccl(&self) -> bool {
        matches!(self, Self::BuiltIn(setting) if setting.is_in_nccl())
    }
}

impl FromStr for Pick {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (text, mut setting) = (text.trim(), Setting::default());
        if let Some(name) = text.strip_prefix(FILE_PREFIX).filter(|name| !name.is_empty()) {
            return Ok(Self::File(name.to_owned()));
        }
        if text.eq_ignore_ascii_case(NCCLS_OWN)
            || text.split('/').all(|word| setting.add(word.trim()).is_some())
        {
            return Ok(Self::BuiltIn(setting));
        }
        Err(format!(
            "{} is no choice; write {NCCLS_OWN}, {FILE_PREFIX}FILE or, as in tree/LL/4, an algorithm \
             ({}), a protocol (LL, LL128, Simple) and 1 to {MAX_CHANNELS} channels",
            quote(text),
            METHODS.map(|method| method.name).join(", ")
        ))
    }
}

impl fmt::Display for Pick {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(name) => write!(f, "{FILE_PREFIX}{name}"),
            Self::BuiltIn(setting) if *setting == Setting::default() => f.write_str(NCCLS_OWN),
            Self::BuiltIn(Setting { method, protocol, channels }) => {
                let channels = channels.map(|count| count.to_string());
                let parts =
                    [method.map(|it| it.name), protocol.map(Protocol::name), channels.as_deref()];
                f.write_str(&Vec::from_iter(parts.into_iter().flatten()).join("/"))
            }
        }
    }
}

impl TryFrom<String> for Pick {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Pick> for String {
    fn from(pick: Pick) -> Self {
        pick.to_string()
    }
}
