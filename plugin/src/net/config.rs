//! What the environment asks of the plugin.

use std::path::PathBuf;

use serde::Deserialize;
use spraynet_datapath::{Error, Faults, Io};
use spraynet_files::config::{Assignment, Key, Node, Problem, Source, endpoint};
use spraynet_transport::units::{Bytes, Duration};
use spraynet_transport::{Rng, Settings};

use crate::failure::Failure;
use crate::log;

const OVERRIDES: [(&str, &str); 5] = [
    ("SPRAYNET_LB", "transport.lb"),
    ("SPRAYNET_CC", "transport.cc"),
    ("SPRAYNET_IO", "datapath.io"),
    ("SPRAYNET_IFNAME", "datapath.interfaces"),
    ("SPRAYNET_RECORD_DIR", "datapath.record.dir"),
];
const FAULTS: &str = "SPRAYNET_TEST_FAULTS";

/// A thread of a real host is often held up for longer than this...
const LEAST_MIN_RTO: Duration = Duration::from_millis(1);
/// ...and now and then for this long.
const LEAST_PEER_TIMEOUT: Duration = Duration::from_millis(100);
/// The simulator's defaults, for hosts on which a packet costs nothing.
const SIMULATED_BURST: u32 = 1;
const SIMULATED_ACK_EVERY: u32 = 4;
/// With fewer, a second engine would take its core from the job.
const CORES_FOR_TWO_ENGINES: usize = 8;

pub(super) struct Config {
    pub(super) transport: Settings,
    pub(super) datapath: spraynet_datapath::Settings,
    pub(super) faults: Option<Faults>,
    /// Where each key was written.
    tree: Node,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tables {
    transport: Settings,
    datapath: spraynet_datapath::Settings,
}

impl Config {
    pub(super) fn from_environment() -> Result<Self, Problem> {
        let path = std::env::var_os("SPRAYNET_CONFIG").filter(|path| !path.is_empty());
        let overrides = OVERRIDES.iter().filter_map(|(name, key)| assignment(name, key));
        let overrides: Vec<_> = overrides.collect::<Result<_, _>>()?;
        let mut tree = endpoint::load(path.map(PathBuf::from).as_deref(), &overrides, unsweep)
            .map_err(|problem| problem.note("SPRAYNET_CONFIG names the plugin's config"))?;
        if !is_set(&tree, "datapath.interfaces")
            && let Some(interfaces) = assignment("NCCL_SOCKET_IFNAME", "datapath.interfaces")
        {
            interfaces?.apply(&mut tree)?;
        }

        let Tables { mut transport, mut datapath } = tree.read()?;
        if is_stored(&tree) {
            forget_simulated_network(&mut transport);
        }
        forget_if_below("min_rto", &mut transport.min_rto, LEAST_MIN_RTO);
        forget_if_below("peer_timeout", &mut transport.peer_timeout, LEAST_PEER_TIMEOUT);
        let chose_engines =
            is_set(&tree, "datapath.engines") && !(is_stored(&tree) && datapath.engines == 1);
        if !chose_engines {
            datapath.engines = default_engines(&datapath);
        }
        let faults = faults(transport.paths)?;
        Ok(Self { transport, datapath, faults, tree })
    }

    /// `error`, with the line or the variable that gave the setting, if one did.
    pub(super) fn blame(&self, error: Error) -> Failure {
        match &error {
            Error::Setting { key, .. } => {
                endpoint::blame(&self.tree, key, Problem::new(&error)).into()
            }
            _ => error.into(),
        }
    }
}

/// An empty variable counts as unset.
fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

fn assignment(name: &str, key: &str) -> Option<Result<Assignment, Problem>> {
    variable(name).map(|value| Assignment::named(&format!("{name}={value}"), key, &value))
}

fn is_set(tree: &Node, key: &str) -> bool {
    tree.get(&Key::from(key).0).is_some()
}

fn unsweep(key: &Key) -> String {
    let stored = "name the config.json of the run that you chose";
    match OVERRIDES.iter().find(|(_, set)| key.0.starts_with(&Key::from(*set).0)) {
        Some((name, _)) => format!("choose one with {name}, or {stored}"),
        None => stored.to_owned(),
    }
}

/// Whether a run wrote this config, with every default filled in.
fn is_stored(tree: &Node) -> bool {
    let filled_in = ["output.flows", "transport.staging", "transport.peer_timeout"];
    filled_in.iter().all(|key| is_set(tree, key))
}

/// Those defaults were worked out for another network, and cannot be told from choices.
fn forget_simulated_network(transport: &mut Settings) {
    let payload = Bytes(Settings::default().payload().into());
    let keys = [
        transport.min_rto.take().map(|_| "min_rto"),
        transport.staging.take().map(|_| "staging"),
        transport.mtu.take_if(|mtu| *mtu == payload).map(|_| "mtu"),
        transport.burst.take_if(|burst| *burst == SIMULATED_BURST).map(|_| "burst"),
        transport.ack_every.take_if(|every| *every == SIMULATED_ACK_EVERY).map(|_| "ack_every"),
    ];
    let forgotten: Vec<_> = keys.into_iter().flatten().collect();
    log::info(format_args!(
        "SPRAYNET_CONFIG is the stored config of a run, so these are worked out anew for this network: {}",
        forgotten.join(", ")
    ));
}

fn forget_if_below(key: &str, time: &mut Option<Duration>, least: Duration) {
    if let Some(time) = time.take_if(|time| *time < least) {
        log::warn(format_args!(
            "transport.{key} = {time} suits a simulation, but real hosts pause for longer. Using the default; the least that is taken is {least}"
        ));
    }
}

/// One thread moves less than a fast NIC carries. AF_XDP needs a queue for each engine, and a range
/// of ports was counted for one.
fn default_engines(datapath: &spraynet_datapath::Settings) -> u32 {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let is_free = datapath.io != Io::Xdp && datapath.ports.is_none();
    if is_free && cores >= CORES_FOR_TWO_ENGINES { 2 } else { 1 }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct AskedFaults {
    loss: f64,
    duplication: f64,
    reordering: f64,
    dead_paths: f64,
    dead_after: Duration,
}

fn faults(paths: u32) -> Result<Option<Faults>, Problem> {
    let Some(text) = variable(FAULTS) else { return Ok(None) };
    let origin = format!("{FAULTS}={text}");
    let asked = Assignment::named(&origin, "faults", &format!("{{{text}}}"))?.node.read();
    let place = Source::from_text(&origin, "").whole();
    let AskedFaults { loss, duplication, reordering, dead_paths, dead_after } = asked?;
    let shares = [loss, duplication, reordering, dead_paths];
    if let Some(share) = shares.iter().find(|share| !(0.0..=1.0).contains(*share)) {
        let cause = format!("expected a share from 0 to 1 (0.01 is 1%), found {share}");
        return Err(Problem::new(cause).at(&place));
    }
    log::warn(format_args!("{origin}: PACKETS ARE HARMED ON PURPOSE. Unset it outside tests"));
    Ok(Some(Faults {
        seed: Rng::new(std::process::id().into()).next_u64(),
        loss,
        duplication,
        reordering,
        dead_paths: (0..(dead_paths * f64::from(paths)).ceil() as u16).collect(),
        dead_after: std::time::Duration::from_nanos(dead_after.picos() / 1000),
        ..Faults::default()
    }))
}
