//! The core as an engine sees it. No call that can change it gets past the tape.

use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::Arc;

use spraynet_transport::packet::{ConnectionId, Packet};
use spraynet_transport::units::Instant;
use spraynet_transport::{
    Arrival, Endpoint, Error, Event, PathStats, Placement, Profile, Published, Trace, TraceLimits,
    Transmit,
};

use super::Tape;
use super::steps::{Decision, Encoded, Input};

/// Its methods are those of [`Endpoint`].
pub(crate) struct Recorder {
    endpoint: Endpoint<SocketAddr>,
    tape: Option<Box<Tape>>,
}

impl Deref for Recorder {
    type Target = Endpoint<SocketAddr>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.endpoint
    }
}

impl Recorder {
    pub(crate) fn new(endpoint: Endpoint<SocketAddr>, tape: Option<Tape>) -> Self {
        Self { endpoint, tape: tape.map(Box::new) }
    }

    /// Writes out the steps so far.
    #[inline]
    pub(crate) fn flush(&mut self) {
        self.on_tape(Tape::flush);
    }

    pub(crate) fn listen(&mut self, key: u64, profile: Arc<Profile>) {
        self.input(None, || Input::Listen { key });
        self.endpoint.listen(key, profile);
        self.decision(|| Decision::Nothing);
    }

    pub(crate) fn stop_listening(&mut self, key: u64) {
        self.input(None, || Input::StopListening { key });
        self.endpoint.stop_listening(key);
        self.decision(|| Decision::Nothing);
    }

    pub(crate) fn connect(
        &mut self,
        now: Instant,
        to: SocketAddr,
        key: u64,
        profile: Arc<Profile>,
    ) -> ConnectionId {
        self.input(Some(now), || Input::Connect { to, key });
        let id = self.endpoint.connect(now, to, key, profile);
        self.decision(|| Decision::Opened { connection: id.0 });
        id
    }

    #[inline]
    pub(crate) fn send(
        &mut self,
        now: Instant,
        id: ConnectionId,
        token: u64,
        len: u64,
    ) -> Result<(), Error> {
        self.input(Some(now), || Input::Send { connection: id.0, token, len });
        let result = self.endpoint.send(now, id, token, len);
        self.decision(|| Decision::of_send(&result));
        result
    }

    #[inline]
    pub(crate) fn receive(
        &mut self,
        now: Instant,
        id: ConnectionId,
        token: u64,
        capacity: u64,
    ) -> Result<u32, Error> {
        self.input(Some(now), || Input::Receive { connection: id.0, token, capacity });
        let result = self.endpoint.receive(now, id, token, capacity);
        self.decision(|| Decision::of_receive(&result));
        result
    }

    pub(crate) fn close(&mut self, now: Instant, id: ConnectionId) {
        self.input(Some(now), || Input::Close { connection: id.0 });
        self.endpoint.close(now, id);
        self.decision(|| Decision::Nothing);
    }

    pub(crate) fn abort(&mut self, now: Instant, id: ConnectionId) {
        self.input(Some(now), || Input::Abort { connection: id.0 });
        self.endpoint.abort(now, id);
        self.decision(|| Decision::Nothing);
    }

    #[inline]
    pub(crate) fn handle_packet(
        &mut self,
        now: Instant,
        from: SocketAddr,
        packet: &Packet,
        arrival: Arrival,
    ) -> Option<Placement> {
        self.input(Some(now), || Input::Packet {
            from,
            packet: Encoded::of(packet),
            waited_picos: now.picos().wrapping_sub(arrival.at.picos()),
            marks: arrival.marks.0,
        });
        let placement = self.endpoint.handle_packet(now, from, packet, arrival);
        self.decision(|| Decision::of_placement(&placement));
        placement
    }

    #[inline]
    pub(crate) fn handle_timeout(&mut self, now: Instant) {
        self.input(Some(now), || Input::Timeout);
        self.endpoint.handle_timeout(now);
        self.decision(|| Decision::Nothing);
    }

    #[inline]
    pub(crate) fn poll_transmit(
        &mut self,
        now: Instant,
        packet: &mut Packet,
    ) -> Option<Transmit<SocketAddr>> {
        self.input(Some(now), || Input::Transmit);
        let transmit = self.endpoint.poll_transmit(now, packet);
        self.decision(|| Decision::of_transmit(&transmit, packet));
        transmit
    }

    #[inline]
    pub(crate) fn poll_sequels(&mut self, now: Instant, packet: &mut Packet, most: u32) -> u32 {
        self.input(Some(now), || Input::Sequels { most });
        let count = self.endpoint.poll_sequels(now, packet, most);
        self.decision(|| Decision::of_sequels(count, packet));
        count
    }

    #[inline]
    pub(crate) fn poll_event(&mut self) -> Option<Event> {
        let event = Some(self.endpoint.poll_event()?);
        self.input(None, || Input::Event);
        self.decision(|| Decision::of_event(&event));
        event
    }

    // No decision depends on the next six.

    pub(crate) fn watch(&mut self, id: ConnectionId) {
        self.endpoint.watch(id);
    }

    pub(crate) fn address(&mut self, id: ConnectionId) -> Option<SocketAddr> {
        self.endpoint.address(id)
    }

    pub(crate) fn path_stats(&mut self, id: ConnectionId) -> &[PathStats] {
        self.endpoint.path_stats(id)
    }

    pub(crate) fn published(&mut self, id: ConnectionId) -> Published {
        self.endpoint.published(id)
    }

    pub(crate) fn trace(
        &mut self,
        id: ConnectionId,
        name: String,
        at: Instant,
        limits: TraceLimits,
    ) {
        self.endpoint.trace(id, name, at, limits);
    }

    pub(crate) fn traces(&mut self) -> &[Trace] {
        self.endpoint.traces()
    }

    /// `now` is `None` for a call that takes no time.
    #[inline(always)]
    fn input(&mut self, now: Option<Instant>, input: impl FnOnce() -> Input) {
        self.on_tape(|tape| tape.note_input(now, &input()));
    }

    #[inline(always)]
    fn decision(&mut self, decision: impl FnOnce() -> Decision) {
        self.on_tape(|tape| tape.note_decision(&decision()));
    }

    #[inline(always)]
    fn on_tape(&mut self, act: impl FnOnce(&mut Tape)) {
        #[cold]
        #[inline(never)]
        fn out_of_line(tape: &mut Option<Box<Tape>>, act: impl FnOnce(&mut Tape)) {
            tape.take_if(|tape| {
                act(tape);
                tape.has_stopped()
            });
        }
        if self.tape.is_some() {
            out_of_line(&mut self.tape, act);
        }
    }
}
