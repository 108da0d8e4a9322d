//! One connection, as the application sees it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use spraynet_transport::{PathHistory, PathStats, Published, TraceLimits};

use crate::clock::monotonic_nanos;
use crate::driver::{LinkId, Order, Promise};
use crate::runner::Runner;
use crate::{Address, Error, Request};

/// Carries messages both ways. They match the peer's receives in the order of posting, and may
/// finish in any order.
///
/// Dropping it is a [`close`](Self::close) that nobody waits for.
pub struct Connection {
    runner: Arc<Runner>,
    link: LinkId,
    peer: SocketAddr,
    /// `None` if it was accepted, and so is open from the start.
    opening: Option<Request<()>>,
    /// Handed to the engine when this is dropped.
    closed: Option<Promise>,
}

impl Connection {
    pub(super) fn accepted(runner: &Arc<Runner>, link: LinkId, peer: SocketAddr) -> Self {
        Self { runner: runner.clone(), link, peer, opening: None, closed: None }
    }

    pub(super) fn open(runner: &Arc<Runner>, to: Address) -> Self {
        let (link, (opening, opened)) = (LinkId::new(), Request::new(runner, ()));
        runner.submit(Order::Connect { link, to, opened });
        Self {
            runner: runner.clone(),
            link,
            peer: to.socket(),
            opening: Some(opening),
            closed: None,
        }
    }

    /// The other end.
    pub fn peer(&self) -> SocketAddr {
        self.peer
    }

    /// The result of the handshake, if it has ended. Sends and receives need not wait for it.
    pub fn poll_open(&self) -> Option<Result<(), Error>> {
        self.opening.as_ref().map_or(Some(Ok(0)), Request::poll).map(|result| result.map(drop))
    }

    /// Waits for the handshake to end.
    pub fn wait_open(&self) -> Result<(), Error> {
        self.opening.as_ref().map_or(Ok(0), Request::wait).map(drop)
    }

    /// Sends all of `message`, which may be empty. The request finishes once the peer's engine has
    /// all of it.
    pub fn send<B: AsRef<[u8]> + Send + 'static>(&self, message: B) -> Request<B> {
        Request::send(&self.runner, self.link, message)
    }

    /// Receives the next message into the start of `buffer`. A message that is longer than the
    /// buffer ends the connection.
    pub fn receive<B: AsMut<[u8]> + Send + 'static>(&self, buffer: B) -> Request<B> {
        Request::receive(&self.runner, self.link, buffer)
    }

    /// Delivers what was sent, then fails the unfinished receives and tells the peer. The request
    /// finishes when nothing more is owed, with an error if a send failed meanwhile.
    pub fn close(mut self) -> Request<()> {
        let (request, closed) = Request::new(&self.runner, ());
        self.closed = Some(closed);
        request
    }

    /// Ends the connection at once and tells the peer. All its requests have finished when this
    /// returns, and later ones fail.
    pub fn abort(&self) {
        self.runner.with_driver(|driver| driver.apply(Order::Abort { link: self.link }));
    }

    /// Keeps statistics for each path from the next send on.
    #[doc(hidden)]
    pub fn watch(&self) {
        self.runner.submit(Order::Watch { link: self.link, trace: None });
    }

    /// Traces it from the next send on. The trace's clock now shows `elapsed`.
    #[doc(hidden)]
    pub fn trace(&self, name: String, elapsed: Duration, limits: TraceLimits) {
        let origin =
            crate::spray::instant(monotonic_nanos().wrapping_sub(elapsed.as_nanos() as u64));
        let trace = Some(Box::new((name, origin, limits)));
        self.runner.submit(Order::Watch { link: self.link, trace });
    }

    /// What a watched connection has sent, by path.
    #[doc(hidden)]
    pub fn path_stats(&self) -> Vec<PathStats> {
        self.reading().0
    }

    /// Takes a reading of a watched connection.
    #[doc(hidden)]
    pub fn read_into(&self, history: &mut PathHistory, now: Duration) {
        let (totals, published) = self.reading();
        history.record(now, &totals, &published);
    }

    fn reading(&self) -> (Vec<PathStats>, Published) {
        self.runner.with_driver(|driver| driver.reading(self.link)).flatten().unwrap_or_default()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.runner.submit(Order::Close { link: self.link, closed: self.closed.take() });
    }
}

impl std::fmt::Debug for Connection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Connection").field("peer", &self.peer).finish_non_exhaustive()
    }
}
