//! The way of a message: through the server's inside if it has one, and else straight to the NIC.

use spraynet_traces::Rank;
use spraynet_transport::Error;
use spraynet_transport::packet::ConnectionId;

use super::{Ranks, Turn};
use crate::host::inside::{Cutting, Kind, Output, Piece, Terms};
use crate::host::journal::{Subject, Token, World};
use crate::host::local::End;
use crate::{Flow, JobId};

impl Ranks {
    pub(super) fn send(&mut self, message: Piece, channel: u32, mut flow: Flow, turn: &mut Turn) {
        let (world, job) = (turn.world, turn.world.job(flow.job));
        let is_local = flow.dst_host == self.host;
        if job.schedule.is_open_loop() && !is_local {
            // No packet is that quick, so the receive is posted when the first one comes.
            let subject = Subject::Expect(flow.job, flow.dst, message.connection, flow.bytes);
            self.post(flow.job, flow.dst_host, turn.after(world.least_latency * 2), subject, turn);
        }
        if let Some(server) = &world.server {
            server.route_flow(&mut flow, channel, &job.ring_nics);
        }
        self.sends.insert(message.token, flow);
        match &mut self.inside {
            Some(inside) => {
                let to = world.slot(flow.dst);
                let kind = if is_local { Kind::Local(to) } else { Kind::Outward(flow.src_nic) };
                inside.begin(turn.now, message, terms(kind, flow.job, flow.src, channel, world));
            }
            None if is_local => self.meet(message, End::Send, turn),
            None => self.post_send(message, &flow, turn),
        }
    }

    /// From another host.
    pub(super) fn receive(&mut self, message: Piece, job: JobId, rank: Rank, turn: &mut Turn) {
        match &mut self.inside {
            Some(inside) => {
                inside.begin(turn.now, message, terms(Kind::Inward, job, rank, 0, turn.world))
            }
            None => self.expect(message, turn),
        }
    }

    /// Takes either end of a message between two of these ranks. With an inside, the send comes
    /// here when it has arrived.
    pub(super) fn meet(&mut self, message: Piece, end: End, turn: &mut Turn) {
        let job = self.process(message.token.seat()).job;
        let (send, receive) = match turn.world.job(job).schedule.is_open_loop() {
            true => (message.token, None),
            false => {
                let pair = self.local.meet(message.connection, end, message.token);
                let Some([send, receive]) = pair else { return };
                (send, Some(receive))
            }
        };
        let (at, copied) = match self.inside {
            Some(_) => (turn.now, None),
            None => (self.local.copy(turn.now, message.bytes), Some(Subject::Copied(send))),
        };
        for subject in receive.map(Subject::Elapsed).into_iter().chain(copied) {
            self.post(job, self.host, at, subject, turn);
        }
    }

    /// Gives the seat whose runner may have more to start, as do the next two.
    pub(super) fn on_output(&mut self, output: Output, turn: &mut Turn) -> Option<u16> {
        match output {
            Output::Send(piece) => match self.sends.get(&piece.token).copied() {
                Some(flow) => self.post_send(piece, &flow, turn),
                // An earlier piece has failed.
                None => {
                    return self.on_sent(piece.connection, piece.token, Err(Error::Closed), turn);
                }
            },
            Output::Expect(piece) => self.expect(piece, turn),
            Output::Copied(message) => {
                self.meet(message, End::Send, turn);
                return Some(self.finish_copy(message.token, turn));
            }
            Output::Received(token) => return self.finish_receive(token, turn),
        }
        None
    }

    pub(super) fn on_sent(
        &mut self,
        id: ConnectionId,
        token: Token,
        result: Result<(), Error>,
        turn: &mut Turn,
    ) -> Option<u16> {
        if let Some(inside) = &mut self.inside
            && !inside.on_sent(turn.now, (id, token), result.is_ok())
        {
            return None;
        }
        match result {
            Ok(()) => _ = self.finish_send(token, turn),
            Err(error) => self.fail(token, error, turn),
        }
        Some(token.seat())
    }

    pub(super) fn on_received(&mut self, piece: Piece, nic: u16, turn: &mut Turn) -> Option<u16> {
        let Some(inside) = &mut self.inside else { return self.finish_receive(piece.token, turn) };
        inside.on_received(turn.now, piece, nic);
        None
    }

    fn finish_receive(&mut self, token: Token, turn: &mut Turn) -> Option<u16> {
        (token != Token::NO_RANK).then(|| self.finish(token, turn))
    }
}

fn terms(kind: Kind, job: JobId, rank: Rank, channel: u32, world: &World) -> Terms {
    let job = world.job(job);
    let cutting = match kind {
        Kind::Local(_) => Cutting::WHOLE,
        _ => Cutting::new(&job.profile, &world.network),
    };
    Terms { kind, slot: world.slot(rank), channel, cutting, is_background: job.is_background }
}
