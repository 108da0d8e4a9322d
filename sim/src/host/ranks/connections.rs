//! The ranks' calls on the NICs' endpoints, and the life of a connection there.

use spraynet_transport::Event;
use spraynet_transport::packet::{Body, ConnectionId};
use spraynet_transport::units::Instant;

use super::{Process, Ranks, Stage, Turn};
use crate::frame::Address;
use crate::host::inside::Piece;
use crate::host::journal::{Subject, Token};
use crate::host::{Nic, PathReader};
use crate::parcel::Parcel;
use crate::{Flow, JobId, Traced};

/// One end of a connection. It exists from its first operation, and is freed after its last.
#[derive(Default)]
pub(super) struct Channel {
    running: u32,
    has_seen_last: bool,
    is_sender_done: bool,
    /// A receiver learns it from the first packet. Until then there is no connection.
    nic: Option<u16>,
    /// Receives that wait for that.
    early: Vec<Piece>,
}

impl Ranks {
    /// Opens the receiving end of a connection, for its first packet.
    #[cold]
    pub(in crate::host) fn greet(&mut self, parcel: &Parcel, nic: u16, turn: &mut Turn) {
        let (id, job) = (parcel.packet.connection, turn.world.job(parcel.from.job));
        let may_receive = |it: &Process| it.job == parcel.from.job && it.stage != Stage::Done;
        // Anything else is a straggler of a connection that has been freed.
        let is_expected = match parcel.packet.body {
            Body::Data(_) if !job.schedule.is_open_loop() => self.processes.iter().any(may_receive),
            Body::Data(_) | Body::Probe(_) => self.channels.contains_key(&id),
            _ => false,
        };
        if is_expected {
            let now = turn.instant();
            turn.endpoint(nic).establish(now, id, parcel.from, &job.profile);
            let channel = self.channels.entry(id).or_default();
            channel.nic = Some(nic);
            for piece in std::mem::take(&mut channel.early) {
                post_receive(piece, nic, turn);
            }
        }
    }

    /// Hands a piece of `flow` to the NIC that the flow leaves by.
    pub(super) fn post_send(&mut self, piece: Piece, flow: &Flow, turn: &mut Turn) {
        let Piece { connection: id, token, bytes, .. } = piece;
        let (topology, job, now) = (&turn.world.topology, turn.world.job(flow.job), turn.instant());
        let to = topology.nic_node(flow.dst_host, flow.dst_nic.into());
        let endpoint = turn.endpoint(flow.src_nic);
        let is_new = !endpoint.contains(id);
        endpoint.establish(
            now,
            id,
            Address { job: flow.job, ..Address::of(to, topology) },
            &job.profile,
        );
        self.open(piece).nic = Some(flow.src_nic);
        let result = endpoint.send(now, id, token.0, bytes);
        if is_new && !job.traced.is_empty() {
            trace_if_chosen(id, flow, turn);
        }
        let endpoint = turn.endpoint(flow.src_nic);
        let process = self.process(token.seat());
        if is_new && process.watched.len() < process.watch_quota {
            endpoint.watch(id);
            process.watched.push((id, flow.dst, None));
        }
        if result.is_err() {
            self.on_sent(id, token, result, turn);
        }
    }

    pub(super) fn expect(&mut self, piece: Piece, turn: &mut Turn) {
        let channel = self.open(piece);
        match channel.nic {
            Some(nic) => post_receive(piece, nic, turn),
            None => channel.early.push(piece),
        }
    }

    /// Gives the seat whose runner may have more to start.
    pub(super) fn on_event(&mut self, event: Event, nic: u16, turn: &mut Turn) -> Option<u16> {
        match event {
            Event::Sent { connection, token, result } => {
                let flow = self.sends.get(&Token(token)).filter(|_| result.is_ok());
                if let Some(&Flow { job, dst_host, .. }) = flow {
                    self.on_acknowledged(connection, job, dst_host, turn);
                }
                self.on_sent(connection, Token(token), result, turn)
            }
            Event::Received { connection, token, result: Ok(bytes) } => {
                self.channel(connection).running -= 1;
                self.free_if_done(connection, turn);
                let piece = Piece { connection, token: Token(token), bytes, last: false };
                self.on_received(piece, nic, turn)
            }
            // A receive that fails never finishes, and its sender reports the flow.
            Event::Received { token, .. } if Token(token) != Token::NO_RANK => {
                turn.on_activity(self.process(Token(token).seat()).job, turn.now);
                None
            }
            _ => None,
        }
    }

    fn on_acknowledged(&mut self, id: ConnectionId, job: JobId, peer: u32, turn: &mut Turn) {
        let channel = self.channel(id);
        channel.running -= 1;
        if channel.has_seen_last && channel.running == 0 {
            // Late enough for duplicates to have drained, which would open the connection again.
            let linger = turn.world.job(job).profile.settings().min_rto.unwrap_or_default();
            let at = turn.after(linger.max(turn.world.least_latency * 2));
            self.post(job, peer, at, Subject::SenderDone(id), turn);
            self.on_sender_done(id, turn);
        }
    }

    pub(super) fn on_sender_done(&mut self, id: ConnectionId, turn: &mut Turn) {
        self.channels.entry(id).or_default().is_sender_done = true;
        self.free_if_done(id, turn);
    }

    fn channel(&mut self, id: ConnectionId) -> &mut Channel {
        self.channels.get_mut(&id).expect("a channel outlives its operations")
    }

    fn open(&mut self, piece: Piece) -> &mut Channel {
        let channel = self.channels.entry(piece.connection).or_default();
        channel.running += 1;
        channel.has_seen_last |= piece.last;
        channel
    }

    fn free_if_done(&mut self, id: ConnectionId, turn: &mut Turn) {
        let channel = &self.channels[&id];
        if channel.has_seen_last && channel.running == 0 && channel.is_sender_done {
            let endpoint = turn.endpoint(channel.nic.unwrap_or_default());
            let mut watched = self.processes.iter_mut().flat_map(|process| &mut process.watched);
            if let Some((.., last)) = watched.find(|(watched, ..)| *watched == id) {
                last.get_or_insert_with(|| endpoint.path_stats(id).to_vec());
            }
            self.channels.remove(&id);
            endpoint.forget(id);
        }
    }

    pub(in crate::host) fn read_paths(&self, nics: &mut [Nic], mut read: impl PathReader) {
        for Process { job, rank, watched, .. } in &self.processes {
            for (index, (id, dst, last)) in watched.iter().enumerate() {
                let nic = self.channels.get(id).and_then(|channel| channel.nic).unwrap_or_default();
                let endpoint = &mut nics[usize::from(nic)].endpoint;
                let published = endpoint.published(*id);
                let totals = last.as_deref().unwrap_or_else(|| endpoint.path_stats(*id));
                read((*job, *rank, index), *dst, totals, &published);
            }
        }
    }
}

#[cold]
fn trace_if_chosen(id: ConnectionId, flow: &Flow, turn: &mut Turn) {
    let world = turn.world;
    let is_it = |it: &&Traced| world.connection_id(flow.job, it.src, it.dst, it.channel) == id;
    if let Some(Traced { name, limits, .. }) = world.job(flow.job).traced.iter().find(is_it) {
        turn.endpoint(flow.src_nic).trace(id, name.clone(), Instant::default(), *limits);
    }
}

/// A receive on a connection that has failed just never finishes, like those posted before.
fn post_receive(piece: Piece, nic: u16, turn: &mut Turn) {
    let now = turn.instant();
    turn.endpoint(nic).receive(now, piece.connection, piece.token.0, piece.bytes).ok();
}
