//! Engines and listeners, as the application sees them.

use std::collections::BTreeSet;
use std::fmt;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use spraynet_transport::{Registry, Trace};

use crate::driver::{Backlog, Order, lock};
use crate::runner::Runner;
use crate::setup::random;
use crate::{Address, Builder, Connection, Description, Error, Statistics};

/// Serves the connections of one interface, with one thread of its own. Clones are the same engine.
///
/// It stops when its last clone, listener, connection and request have been dropped. That last drop
/// waits until closed connections have delivered what was sent, or have got nothing through for
/// the peer timeout.
#[derive(Clone)]
pub struct Engine {
    runner: Arc<Runner>,
    description: Arc<Description>,
    keys: Arc<Mutex<BTreeSet<u64>>>,
}

impl Engine {
    /// Begins to set up an engine whose policies come from `registry`.
    pub fn builder(registry: &Registry) -> Builder<'_> {
        Builder::new(registry)
    }

    pub(crate) fn new(runner: Runner, description: Description) -> Self {
        Self { runner: runner.into(), description: description.into(), keys: Arc::default() }
    }

    /// Listens under a random key, so that only those who are given the address can connect.
    pub fn listen(&self) -> Result<Listener, Error> {
        self.listen_with_key(random()?)
    }

    /// Listens under a key that peers know beforehand. See [`Address::new`].
    pub fn listen_with_key(&self, key: u64) -> Result<Listener, Error> {
        if !lock(&self.keys).insert(key) {
            let message = "this engine already listens under that key; choose another".to_owned();
            return Err(Error::System { kind: std::io::ErrorKind::AddrInUse, message });
        }
        let backlog = Arc::<Backlog>::default();
        // It must be in force before anyone has the address, or a quick peer would be refused.
        self.runner
            .with_driver(|driver| driver.apply(Order::Listen { key, backlog: backlog.clone() }));
        Ok(Listener { engine: self.clone(), key, backlog })
    }

    /// Begins a handshake. If it fails, so do the connection's requests.
    pub fn connect(&self, to: Address) -> Connection {
        Connection::open(&self.runner, to)
    }

    /// Sends each ACK in the turn that finishes its receive, for an application that may then
    /// stop polling or exit.
    #[doc(hidden)]
    pub fn acknowledge_at_once(&self) {
        self.runner.with_driver(|driver| driver.expect_no_replies());
    }

    /// Does a bounded share of the engine's work, unless another thread is doing it.
    pub fn poll(&self) {
        self.runner.poll();
    }

    /// Does the engine's work until `check` gives something or `timeout` has passed, and sleeps
    /// while there is none. It calls `check` at least after each time that one of this engine's
    /// requests finishes or a connection opens, so one call can wait for any of many things.
    pub fn wait_until<T>(&self, timeout: Duration, check: impl FnMut() -> Option<T>) -> Option<T> {
        self.runner.wait(timeout, check)
    }

    /// Makes every [`wait_until`](Self::wait_until) check again, for news from elsewhere.
    #[doc(hidden)]
    pub fn wake(&self) {
        self.runner.announce();
    }

    /// Whether dropping it would wait for a peer, once all its connections are closed.
    #[doc(hidden)]
    pub fn is_closing(&self) -> bool {
        self.runner.with_driver(|driver| driver.is_closing()).unwrap_or(false)
    }

    /// What it really runs.
    #[doc(hidden)]
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// Those of its connections that were traced, past and present.
    #[doc(hidden)]
    pub fn traces(&self) -> Vec<Trace> {
        self.runner.with_driver(|driver| driver.traces()).unwrap_or_default()
    }

    /// What it has done so far.
    #[doc(hidden)]
    pub fn statistics(&self) -> Statistics {
        self.runner.with_driver(|driver| driver.statistics()).unwrap_or_default()
    }
}

/// Says in one line what really runs: the datapath and its mode, the interface and the policies.
impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.description.fmt(f)
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Engine({self})")
    }
}

/// Takes connections from peers that have its [`Address`].
///
/// Dropping it ends the connections that were not accepted. The others live on.
pub struct Listener {
    engine: Engine,
    key: u64,
    backlog: Arc<Backlog>,
}

impl Listener {
    /// What a peer needs to connect. An engine that receives on all addresses gives its
    /// interface's first.
    pub fn address(&self) -> Address {
        let Description { local, interface, .. } = self.engine.description();
        let mut own = interface.addresses.iter().filter(|ip| ip.is_ipv4() == local.is_ipv4());
        let named = own.next().filter(|_| local.ip().is_unspecified());
        Address::new(named.map_or(*local, |ip| SocketAddr::new(*ip, local.port())), self.key)
    }

    /// The next connection, if one is open.
    pub fn accept(&self) -> Option<Connection> {
        self.take().or_else(|| {
            self.engine.poll();
            self.take()
        })
    }

    /// Waits for the next connection. [`Engine::wait_until`] can do so with a timeout.
    pub fn wait(&self) -> Connection {
        self.engine.runner.wait_for(|| self.take())
    }

    fn take(&self) -> Option<Connection> {
        let (link, peer) = self.backlog.take()?;
        Some(Connection::accepted(&self.engine.runner, link, peer))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.engine.runner.submit(Order::StopListening { key: self.key });
        lock(&self.engine.keys).remove(&self.key);
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Listener").field(&self.address()).finish()
    }
}
