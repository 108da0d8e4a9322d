//! The network plugin, whatever the version of NCCL's interface.
//!
//! NCCL gives most calls no context, so the devices are the process's own and all communicators
//! share them. The data path takes no lock but its own comm's.

pub(crate) mod abi;
mod comm;
mod config;
mod device;
mod handle;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock, Mutex, Weak};
use std::time::{Duration, Instant};

use comm::{Comm, ListenComm};
use config::Config;
use device::{Device, Direction, Lease, Setup};
use handle::Handle;
use spraynet_datapath::{Address, Connection, Io};
use spraynet_transport::Registry;

use crate::failure::Failure;
use crate::stats::Stats;
use crate::{lock, process};

/// How long an exit waits for sends to arrive, and then again for peers to answer its goodbye.
const LINGER: Duration = Duration::from_secs(1);

/// Names a communicator. It is no pointer, so a stale one does no harm. 0 is none.
type Context = usize;

#[derive(Default)]
struct Plugin {
    devices: Vec<Arc<Device>>,
    contexts: BTreeSet<Context>,
    last_context: Context,
    /// Calls of `finalize` that wait for the devices to close.
    finalizing: usize,
    /// By listener, whose address is unique. So it does not matter where NCCL keeps the handle.
    handshakes: HashMap<Address, Handshake>,
    listeners: Vec<Weak<ListenComm>>,
    comms: Vec<Weak<Comm>>,
}

struct Handshake {
    context: Context,
    connection: Connection,
    lease: Lease,
}

static PLUGIN: LazyLock<Mutex<Plugin>> = LazyLock::new(Mutex::default);

/// Reads the settings, unless the plugin is in use already. With `has_finalize`, the engines stay
/// until the context that this returns is finalized. Without, they go with the last comm.
fn init(abi: u32, has_finalize: bool, registry: fn() -> Registry) -> Result<Context, Failure> {
    process::settle_in(|| {
        leave();
        finish_stats();
    });
    let mut plugin = lock(&PLUGIN);
    if plugin.is_idle() {
        plugin.devices.clear();
        let config = Config::from_environment()?;
        let stats = Stats::from_environment()?;
        let devices = Device::all(Setup { abi, config, registry: registry(), stats })?;
        devices.iter().for_each(|device| device.keep(has_finalize));
        devices[0].try_out(devices.len() > 1)?;
        plugin.devices = devices;
    }
    if !has_finalize {
        return Ok(0);
    }
    // A `finalize` on another thread may have just let them go.
    plugin.devices.iter().for_each(|device| device.keep(true));
    plugin.last_context += 1;
    let context = plugin.last_context;
    plugin.contexts.insert(context);
    Ok(context)
}

/// NCCL also calls this after `init` has failed. If it aborts while connecting, it leaves
/// handshakes, listeners and comms behind.
fn finalize(context: Context) {
    let mut plugin = lock(&PLUGIN);
    if !plugin.contexts.remove(&context) {
        return;
    }
    plugin.handshakes.retain(|_, handshake| handshake.context != context);
    if !plugin.contexts.is_empty() {
        return;
    }
    plugin.handshakes.clear();
    plugin.listeners.drain(..).filter_map(|it| it.upgrade()).for_each(|it| it.shut());
    plugin.comms.drain(..).filter_map(|it| it.upgrade()).for_each(|it| it.shut());
    let devices = plugin.devices.clone();
    devices.iter().for_each(|device| device.keep(false));
    plugin.finalizing += 1;
    // A dead peer makes this slow, and another communicator may begin meanwhile.
    drop(plugin);
    devices.iter().for_each(|device| device.close_if_unused());
    let mut plugin = lock(&PLUGIN);
    plugin.finalizing -= 1;
    if plugin.is_idle() {
        plugin.devices.clear();
    }
}

fn device_count() -> usize {
    lock(&PLUGIN).devices.len()
}

fn device(number: i32) -> Result<Arc<Device>, Failure> {
    let device = usize::try_from(number).ok().and_then(|at| lock(&PLUGIN).devices.get(at).cloned());
    device.ok_or_else(|| Failure::misuse(format_args!("there is no device {number}")))
}

fn listen(number: i32) -> Result<(Arc<ListenComm>, Handle), Failure> {
    let device = device(number)?;
    let lease = device.lease(Direction::Receive)?;
    let listener = lease.engine().listen()?;
    let handle = handle::write(listener.address(), device.io());
    Ok((track(&mut lock(&PLUGIN).listeners, ListenComm::new(listener, lease)), handle))
}

/// Begins a handshake or looks at the one that an earlier call began.
fn connect(context: Context, number: i32, handle: &Handle) -> Result<Option<Arc<Comm>>, Failure> {
    let device = device(number)?;
    let address = handle::read(handle, device.io())?;
    let begun = lock(&PLUGIN).handshakes.remove(&address);
    let handshake = match begun {
        Some(handshake) => handshake,
        None => {
            let lease = device.lease(Direction::Send)?;
            Handshake { context, connection: lease.engine().connect(address), lease }
        }
    };
    if handshake.connection.poll_open().transpose()?.is_none() {
        lock(&PLUGIN).handshakes.insert(address, handshake);
        return Ok(None);
    }
    Ok(Some(adopt(Comm::new(handshake.connection, handshake.lease, handle::owner(handle)))))
}

fn accept(listener: &ListenComm) -> Result<Option<Arc<Comm>>, Failure> {
    Ok(listener.accept()?.map(adopt))
}

fn adopt(comm: Comm) -> Arc<Comm> {
    track(&mut lock(&PLUGIN).comms, comm)
}

fn track<T>(list: &mut Vec<Weak<T>>, item: T) -> Arc<T> {
    if list.len() == list.capacity() {
        list.retain(|item| item.strong_count() > 0);
    }
    let item = Arc::new(item);
    list.push(Arc::downgrade(&item));
    item
}

/// The process is exiting, perhaps with its comms open. A kernel would go on sending for a TCP
/// socket; we must do it first, or a peer waits in vain for data or for a lost acknowledgement.
fn leave() {
    let plugin = lock(&PLUGIN);
    let comms: Vec<_> = plugin.comms.iter().filter_map(Weak::upgrade).collect();
    let sprays = plugin.devices.iter().filter(|device| device.io() != Io::Tcp);
    let engines: Vec<_> = sprays.flat_map(|device| device.engines()).collect();
    drop(plugin);
    if engines.is_empty() {
        return;
    }
    linger_while(|| comms.iter().any(|comm| comm.is_sending()));
    comms.iter().for_each(|comm| comm.leave());
    linger_while(|| engines.iter().any(|engine| engine.statistics().connections > 0));
}

fn finish_stats() {
    let stats = lock(&PLUGIN).devices.first().and_then(|device| device.stats().cloned());
    stats.inspect(|stats| stats.finish());
}

fn linger_while(is_busy: impl Fn() -> bool) {
    let began = Instant::now();
    while is_busy() && began.elapsed() < LINGER {
        std::thread::sleep(Duration::from_millis(1));
    }
}

impl Plugin {
    fn is_idle(&self) -> bool {
        self.contexts.is_empty()
            && self.finalizing == 0
            && self.handshakes.is_empty()
            && self.listeners.iter().all(|listener| listener.strong_count() == 0)
            && self.comms.iter().all(|comm| comm.strong_count() == 0)
    }
}
