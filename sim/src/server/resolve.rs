//! From keys, a file and a preset to a server.

use spraynet_transport::units::Duration;

use super::board::{Board, Kind};
use super::routes::Router;
use super::{Reach, Server, Spec, Speed, Staging, TopoFile, presets};
use crate::SetupError;

/// Of GPUs, NICs, switches and sockets, each.
pub(super) const MOST_DEVICES: u32 = 128;
const MOST_RANKS: u32 = 1024;
/// The least that NCCL's tuning model gives a hop inside a server: LL over NVLink.
const LATENCY: Duration = Duration::from_nanos(600);
const MOST_CACHED: u32 = 1 << 24;
const MOST_TIME: Duration = Duration::from_secs(1);

impl Server {
    /// If nothing says how many NICs there are, there is one, or one per rank `on_rails`.
    pub fn new(given: &Spec, file: Option<&TopoFile>, on_rails: bool) -> Result<Self, SetupError> {
        check_ranges(given)?;
        let (mut preset, preset_rate) = given.preset.map(|preset| preset.describe()).unzip();
        let mut spec = given.clone();
        let mut pcie_rate = None;
        if let Some(file) = file {
            spec = file.complete(spec)?;
            pcie_rate = preset.as_ref().and_then(|preset| preset.pcie_rate);
            preset = preset.map(|preset| file.gaps_in(preset));
        }
        if let Some(beside) = &spec.nics_beside {
            spec.nics.get_or_insert(beside.len() as u32);
        }
        if let Some(mut preset) = preset {
            let is_changed = |own: Option<u32>, its| own.is_some() && own != its;
            if is_changed(spec.nics, preset.nics) || is_changed(spec.gpus, preset.gpus) {
                preset.nics_beside = None;
            }
            if is_changed(spec.sm, preset.sm) {
                preset.nvlink_rate = None;
            }
            spec = spec.or(preset);
        }
        ask_for_missing(&spec, file, pcie_rate)?;
        let board = board(&mut spec, file, on_rails)?;
        refuse_idle_keys(given, &spec, &board)?;
        fill_in(&mut spec, &board);
        let mut server = Self::wire(spec, board, pcie_rate);
        let of_file = |file: &TopoFile| file.nic_rate(&server.nic_devs);
        server.nic_rate = file.and_then(of_file).or(preset_rate);
        Ok(server)
    }

    fn wire(spec: Spec, mut board: Board, pcie_rate: Option<Speed>) -> Self {
        let ranks = spec.ranks.unwrap_or(1) as usize;
        let mut homes = board.gpus.clone();
        let mut slots: Vec<_> = (0..ranks).collect();
        let shares = if homes.is_empty() {
            homes = board.all(Kind::Socket);
            homes.truncate(ranks);
            slots.iter_mut().for_each(|slot| *slot = *slot * homes.len() / ranks);
            board.share_nics(&slots.iter().map(|&home| homes[home]).collect::<Vec<_>>())
        } else {
            homes.truncate(ranks);
            board.share_nics(&board.gpus)[..ranks].to_vec()
        };

        let mut used = shares.concat();
        used.sort_unstable();
        used.dedup();
        let owner = |nic: &usize| {
            let sharers = (0..ranks).filter(|&slot| shares[slot].contains(nic));
            let reach = |&home: &usize| board.reach(homes[home], board.nics[*nic].0);
            sharers.map(|slot| slots[slot]).min_by_key(reach).unwrap_or_default()
        };
        let owners: Vec<_> = used.iter().map(owner).collect();
        board.nics = used.iter().map(|&nic| board.nics[nic]).collect();
        let renumber = |nic: &usize| used.partition_point(|other| other < nic) as u32;
        let own_nics = shares.iter().map(|share| share.iter().map(renumber).collect()).collect();

        let mut router = Router::new(&board, &spec, &homes, pcie_rate);
        let homes = (0..homes.len()).map(|home| router.home(home, &owners)).collect();
        let Router { ways, routes, .. } = router;
        let nic_devs = board.nics.iter().map(|&(_, dev)| dev).collect();
        Self { spec, nic_rate: None, nic_devs, own_nics, slots, homes, ways, routes }
    }
}

fn check_ranges(spec: &Spec) -> Result<(), SetupError> {
    let beside = spec.nics_beside.as_ref().map(|gpus| gpus.len() as u32);
    for (key, value, range) in [
        ("host.ranks", spec.ranks, 1..=MOST_RANKS),
        ("host.gpus", spec.gpus, 0..=MOST_DEVICES),
        ("host.sm", spec.sm, 30..=999),
        ("host.sockets", spec.sockets, 1..=MOST_DEVICES),
        ("host.switches", spec.switches, 0..=MOST_DEVICES),
        ("host.nics", spec.nics, 1..=MOST_DEVICES),
        ("host.nics_beside", beside, 1..=MOST_DEVICES),
        ("host.nvlinks", spec.nvlinks, 0..=1024),
        ("host.connection_cache", spec.connection_cache, 1..=MOST_CACHED),
    ] {
        if let Some(value) = value.filter(|value| !range.contains(value)) {
            let (least, most) = range.into_inner();
            return Err(SetupError::new(key, format!("expected {least} to {most}, found {value}")));
        }
    }
    if spec.connection_cache.is_some() && spec.cache_miss.is_none() {
        let message = "a cache needs the time of a miss; add one such as cache_miss = \"500ns\"";
        return Err(SetupError::new("host.connection_cache", message));
    }
    for (key, time) in [
        ("host.latency", spec.latency),
        ("host.message_cost", spec.message_cost),
        ("host.cache_miss", spec.cache_miss),
    ] {
        if let Some(time) = time.filter(|&time| time > MOST_TIME) {
            return Err(SetupError::new(
                key,
                format!("expected at most {MOST_TIME}, found {time}"),
            ));
        }
    }
    Ok(())
}

/// The keys that a server with GPUs needs and `spec` lacks, each with an example.
pub(super) fn missing(
    spec: &Spec,
    file: Option<&TopoFile>,
    has_spare_rate: bool,
) -> Vec<&'static str> {
    let gpus = spec.gpus.unwrap_or(if file.is_some() { 2 } else { 0 });
    let sockets = file.map_or(spec.sockets.unwrap_or(1), TopoFile::sockets);
    let lacks_rates = file.map_or(gpus > 0, |file| file.lacks_pcie_rates(spec));
    let needs = [
        ("gpus = 8", file.is_some() && spec.gpus.is_none()),
        ("sm = 90", gpus > 0 && spec.sm.is_none()),
        (
            "nvlinks = 18",
            gpus > 1 && spec.nvlinks.is_none() && !file.is_some_and(|f| f.has_nvlinks),
        ),
        ("nics = 8", file.is_some() && spec.nics.is_none()),
        ("pcie_rate = \"48GB/s\"", lacks_rates && spec.pcie_rate.is_none() && !has_spare_rate),
        ("socket_rate = \"22GB/s\"", gpus > 0 && sockets > 1 && spec.socket_rate.is_none()),
    ];
    needs.into_iter().filter_map(|(key, is_needed)| is_needed.then_some(key)).collect()
}

fn ask_for_missing(
    spec: &Spec,
    file: Option<&TopoFile>,
    pcie_rate: Option<Speed>,
) -> Result<(), SetupError> {
    let keys = missing(spec, file, pcie_rate.is_some());
    let (key, cause) = match file {
        _ if keys.is_empty() => return Ok(()),
        Some(_) => {
            ("host.file", "this file is a skeleton, which NCCL completes from the live machine")
        }
        None => ("host.gpus", "a host with GPUs needs more figures"),
    };
    let message = format!(
        "{cause}; under [host], add the `preset` of a like server, or these keys with your own values: {}",
        keys.join(", ")
    );
    Err(SetupError::new(key, message))
}

/// Also fills in the counts.
fn board(spec: &mut Spec, file: Option<&TopoFile>, on_rails: bool) -> Result<Board, SetupError> {
    let mut board = match file {
        Some(file) => file.board.clone(),
        None => Board::bare(*spec.sockets.get_or_insert(1), *spec.switches.get_or_insert(0)),
    };
    let gpus = *spec.gpus.get_or_insert(0);
    let ranks = *spec.ranks.get_or_insert(gpus.max(1));
    if (1..ranks).contains(&gpus) {
        let message =
            format!("{ranks} ranks need as many GPUs, and the host has {gpus}; use at most {gpus}");
        return Err(SetupError::new("host.ranks", message));
    }
    if board.gpus.is_empty() {
        let parents = board.spread(gpus).into_iter();
        board.gpus = parents.map(|parent| board.add(Kind::Gpu, Some(parent), None)).collect();
    }
    if let Some(count) = spec.nvlinks.filter(|_| gpus > 1) {
        board.link_gpus(count, spec.nvswitch != Some(false));
    }

    let nics = *spec.nics.get_or_insert(if on_rails { gpus.max(ranks) } else { 1 });
    if nics > MOST_DEVICES {
        let message =
            format!("a host has at most {MOST_DEVICES} NICs, too few for one per rank; set `nics`");
        return Err(SetupError::new("host.ranks", message));
    }
    if board.nics.is_empty() {
        let parents = match &spec.nics_beside {
            None => board.spread(nics),
            Some(beside)
                if beside.len() == nics as usize && beside.iter().all(|&gpu| gpu < gpus) =>
            {
                beside
                    .iter()
                    .flat_map(|&gpu| board.parts[board.gpus[gpu as usize]].parent)
                    .collect()
            }
            Some(_) => {
                let message =
                    format!("expected one GPU for each of {nics} NICs, each below {gpus}");
                return Err(SetupError::new("host.nics_beside", message));
            }
        };
        let nic = |(parent, dev)| (board.add(Kind::Nic, Some(parent), None), dev);
        board.nics = parents.into_iter().zip(0..).map(nic).collect();
    }
    Ok(board)
}

/// Keys of a preset are not refused, and neither are those that a sweep over `gpudirect` or
/// `ranks` needs at some of its points.
fn refuse_idle_keys(given: &Spec, spec: &Spec, board: &Board) -> Result<(), SetupError> {
    let no_gpus = board.gpus.is_empty().then_some("no GPUs");
    let no_nvlinks = no_gpus.or(board.nvlinks.is_empty().then_some("no NVLinks"));
    let one_socket = (board.all(Kind::Socket).len() == 1).then_some("one socket");
    let of_file = spec.nvlinks.is_none().then_some("the NVLinks of its file");
    let no_cache = spec.connection_cache.is_none().then_some("no `connection_cache`");
    let idle = [
        ("host.cache_miss", given.cache_miss.is_some(), no_cache),
        ("host.sm", given.sm.is_some(), no_gpus),
        ("host.nvlinks", given.nvlinks > Some(0), no_nvlinks.map(|_| "fewer than two GPUs")),
        ("host.nvswitch", given.nvswitch.is_some(), no_nvlinks.or(of_file)),
        ("host.nvlink_rate", given.nvlink_rate.is_some(), no_nvlinks),
        ("host.pxn", given.pxn.is_some(), no_nvlinks),
        ("host.gpudirect", given.gpudirect.is_some(), no_gpus),
        ("host.gpudirect_reach", given.gpudirect_reach.is_some(), no_gpus),
        ("host.gpudirect_read", given.gpudirect_read.is_some(), no_gpus),
        ("host.socket_rate", given.socket_rate.is_some(), one_socket),
        ("host.far_read_rate", given.far_read_rate.is_some(), one_socket),
        ("host.staging", given.staging.is_some(), one_socket),
    ];
    match idle
        .into_iter()
        .find_map(|(key, is_given, cause)| Some(key).filter(|_| is_given).zip(cause))
    {
        None => Ok(()),
        Some((key, cause)) => Err(SetupError::new(
            key,
            format!("this has no effect on a host with {cause}; remove it"),
        )),
    }
}

/// Gives the other keys their defaults, and drops those of a preset that have no effect.
fn fill_in(spec: &mut Spec, board: &Board) {
    spec.latency.get_or_insert(LATENCY);
    spec.message_cost.get_or_insert_default();
    if board.gpus.is_empty() {
        (spec.sm, spec.gpudirect) = (None, None);
    } else {
        spec.gpudirect.get_or_insert(true);
        spec.gpudirect_reach.get_or_insert(Reach::Switch);
    }
    if board.nvlinks.is_empty() {
        (spec.nvlinks, spec.nvlink_rate) = (spec.nvlinks.map(|_| 0), None);
    } else {
        spec.nvlink_rate = spec.nvlink_rate.or(spec.sm.map(presets::nvlink_rate));
        spec.nvswitch = spec.nvswitch.or(spec.nvlinks.map(|_| true));
        spec.pxn.get_or_insert(true);
    }
    if board.all(Kind::Socket).len() == 1 {
        spec.socket_rate = None;
    } else {
        spec.staging.get_or_insert(Staging::Gpu);
    }
}
