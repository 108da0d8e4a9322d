//! An interface as NCCL sees it, and the engines that serve it while it is in use.

use std::ffi::CStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use spraynet_datapath::recording::Owner;
use spraynet_datapath::{Engine, Interface, Io, Settings};
use spraynet_transport::Registry;

use super::config::Config;
use crate::failure::Failure;
use crate::process::lasting;
use crate::stats::{Identity, Meter, Stats};
use crate::{lock, log};

/// What NCCL assumes of an interface that reports no speed.
const ASSUMED_MEGABITS: u64 = 10_000;

/// What all devices are opened with.
pub(super) struct Setup {
    pub(super) abi: u32,
    pub(super) config: Config,
    pub(super) registry: Registry,
    pub(super) stats: Option<Arc<Stats>>,
}

#[derive(Clone, Copy)]
pub(super) struct Properties {
    pub(super) name: &'static CStr,
    pub(super) pci_path: Option<&'static CStr>,
    pub(super) megabits: i32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Send,
    Receive,
}

/// A rank uses few of a large host's interfaces, and each takes a socket per path. So its engines
/// are opened on first use.
pub(super) struct Device {
    pub(super) properties: Properties,
    number: usize,
    interface: String,
    setup: Arc<Setup>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    meter: Option<Meter>,
    engines: Vec<Engine>,
    /// Each engine's leases, by direction.
    leases: Vec<[u32; 2]>,
    /// Whether the engines outlast their last lease.
    kept: bool,
    announced: bool,
}

impl Device {
    /// Never empty.
    pub(super) fn all(setup: Setup) -> Result<Vec<Arc<Self>>, Failure> {
        let datapath = &setup.config.datapath;
        let mut interfaces = Interface::select(datapath.interfaces.as_deref())
            .map_err(|error| setup.config.blame(error))?;
        // NCCL pairs any device with any of a peer's, so all need one version of IP.
        let has_ipv4 = |interface: &Interface| interface.addresses[0].is_ipv4();
        if interfaces.iter().any(has_ipv4) {
            interfaces.retain(has_ipv4);
        }
        let (rate, setup) = (datapath.rate, Arc::new(setup));
        let device = |(number, interface): (usize, Interface)| {
            let speed = rate.or(interface.speed);
            let megabits = speed.map_or(ASSUMED_MEGABITS, |speed| speed.bps() / 1_000_000);
            let properties = Properties {
                name: lasting(interface.name.as_bytes()),
                pci_path: interface.pci_path.map(|path| lasting(path.as_os_str().as_bytes())),
                megabits: megabits.clamp(1, i32::MAX as u64) as i32,
            };
            let (interface, setup, state) = (interface.name, setup.clone(), Mutex::default());
            Arc::new(Self { properties, number, interface, setup, state })
        };
        Ok(interfaces.into_iter().enumerate().map(device).collect())
    }

    pub(super) fn io(&self) -> Io {
        self.setup.config.datapath.io
    }

    pub(super) fn stats(&self) -> Option<&Arc<Stats>> {
        self.setup.stats.as_ref()
    }

    /// Opens the engines now, to learn whether they can be.
    pub(super) fn try_out(&self, has_siblings: bool) -> Result<(), Failure> {
        // This rank may never use this device, so it must not take queues from those that do.
        if has_siblings && self.io() == Io::Xdp && cfg!(feature = "xdp") {
            let mut over_udp = self.setup.config.datapath.clone();
            over_udp.io = Io::Udp;
            return self.open_engines(&over_udp).map(drop);
        }
        self.open(&mut lock(&self.state))?;
        // Attaching an XDP program may reset the NIC, so it waits for its first user.
        if self.io() != Io::Xdp {
            self.close_if_unused();
        }
        Ok(())
    }

    /// Whether the engines stay open while nothing uses them.
    pub(super) fn keep(&self, kept: bool) {
        lock(&self.state).kept = kept;
    }

    /// Waits for closed connections to say goodbye, which takes seconds if a peer is dead. The lock
    /// is free meanwhile, and whoever takes a lease gets the same engines and ends the wait.
    pub(super) fn close_if_unused(&self) {
        loop {
            let mut state = lock(&self.state);
            if state.kept || state.leases.iter().any(|leases| *leases != [0; 2]) {
                return;
            }
            if !state.engines.iter().any(Engine::is_closing) {
                state.meter = None;
                return state.engines.clear();
            }
            drop(state);
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// The engines that are open now.
    pub(super) fn engines(&self) -> Vec<Engine> {
        lock(&self.state).engines.clone()
    }

    /// The engine with the fewest connections in `direction`. NCCL opens channels in order, so both
    /// directions of a channel share an engine, and a small collective has only that one to poll.
    pub(super) fn lease(self: &Arc<Self>, direction: Direction) -> Result<Lease, Failure> {
        let mut state = lock(&self.state);
        self.open(&mut state)?;
        let load = |engine: &usize| state.leases[*engine][direction as usize];
        let engine = (0..state.engines.len()).min_by_key(load).expect("it has just been opened");
        state.leases[engine][direction as usize] += 1;
        Ok(Lease { device: self.clone(), engine, direction })
    }

    fn open_engines(&self, datapath: &Settings) -> Result<Vec<Engine>, Failure> {
        let Setup { config, registry, .. } = &*self.setup;
        let builder = Engine::builder(registry)
            .transport(&config.transport)
            .datapath(datapath)
            .owner(Owner { rank: Identity::own().rank, warn: Arc::new(log::warn) })
            .interface(&format!("={}", self.interface));
        let builder = config.faults.iter().fold(builder, |it, faults| it.faults(faults.clone()));
        Ok(builder.open_all().map_err(|error| config.blame(error))?.concat())
    }

    fn open(&self, state: &mut State) -> Result<(), Failure> {
        if !state.engines.is_empty() {
            return Ok(());
        }
        let Setup { abi, config, stats, .. } = &*self.setup;
        state.engines = self.open_engines(&config.datapath)?;
        state.engines.iter().for_each(Engine::acknowledge_at_once);
        state.meter = stats.as_ref().map(|stats| stats.meter(self.number, &state.engines));
        state.leases = vec![[0; 2]; state.engines.len()];
        if !std::mem::replace(&mut state.announced, true) {
            let (number, first, count) = (self.number, &state.engines[0], state.engines.len());
            log::info(format_args!("ABI v{abi}, device {number}: {first}, engines {count}"));
        }
        Ok(())
    }
}

/// A listener's or a connection's claim on one engine. It must be dropped after them.
pub(super) struct Lease {
    device: Arc<Device>,
    engine: usize,
    direction: Direction,
}

impl Lease {
    pub(super) fn engine(&self) -> Engine {
        lock(&self.device.state).engines[self.engine].clone()
    }

    pub(super) fn device(&self) -> &Device {
        &self.device
    }

    pub(super) fn direction(&self) -> Direction {
        self.direction
    }
}

impl Clone for Lease {
    fn clone(&self) -> Self {
        lock(&self.device.state).leases[self.engine][self.direction as usize] += 1;
        Self { device: self.device.clone(), ..*self }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        lock(&self.device.state).leases[self.engine][self.direction as usize] -= 1;
        self.device.close_if_unused();
    }
}
