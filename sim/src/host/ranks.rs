//! The applications on a NIC: they turn their runners' operations into calls on its endpoint.

use std::collections::BTreeMap;

use spraynet_traces::{Action, Rank, Runner};
use spraynet_transport::packet::{Body, ConnectionId};
use spraynet_transport::units::{Duration, Instant, Rate};
use spraynet_transport::{Endpoint, Error, Event, PathStats};

use super::PathReader;
use super::journal::{Journal, Notice, Subject, Token, World};
use super::local::{End, Local};
use crate::frame::{Address, Parcel};
use crate::topology::NodeId;
use crate::{Flow, JobId, NEVER, Time};

/// What the ranks can reach while they run.
pub(super) struct Turn<'a> {
    pub(super) now: Time,
    pub(super) endpoint: &'a mut Endpoint<Address>,
    pub(super) world: &'a World,
    pub(super) journal: &'a mut Journal,
}

impl Turn<'_> {
    fn instant(&self) -> Instant {
        Instant::from_picos(self.now)
    }

    fn after(&self, delay: Duration) -> Time {
        self.now.saturating_add(delay.picos())
    }

    fn on_progress(&mut self, job: JobId) {
        self.journal.on_progress(self.world.job(job), self.now);
    }

    fn on_activity(&mut self, job: JobId, at: Time) {
        self.journal.on_activity(self.world.job(job), at);
    }
}

/// One end of a connection. It exists from its first operation, and is freed after its last.
#[derive(Default)]
struct Channel {
    running: u32,
    has_seen_last: bool,
    is_sender_done: bool,
    /// Receives that wait for the first packet, since until then there is no connection.
    early: Vec<(Token, u64)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    BeforeStart,
    Running,
    Done,
}

/// One rank of one job.
struct Process {
    job: JobId,
    rank: Rank,
    runner: Runner,
    stage: Stage,
    watch_quota: usize,
    /// Each with its peer and, once it is freed, its last statistics.
    watched: Vec<(ConnectionId, Rank, Option<Vec<PathStats>>)>,
}

pub(super) struct Ranks {
    host: NodeId,
    /// By job and then by rank. A position here is called a seat.
    processes: Vec<Process>,
    channels: BTreeMap<ConnectionId, Channel>,
    /// The running sends.
    sends: BTreeMap<Token, Flow>,
    failed: Vec<Flow>,
    local: Local,
    notices: BTreeMap<(Time, NodeId, u64), Subject>,
    notices_sent: u64,
}

impl Ranks {
    pub(super) fn new(host: NodeId, rate: Rate) -> Self {
        let (channels, sends, failed, notices) = Default::default();
        let (processes, local) = (Vec::with_capacity(1), Local::new(rate));
        Self { host, processes, channels, sends, failed, local, notices, notices_sent: 0 }
    }

    /// Ranks come by job and then by rank.
    pub(super) fn add(&mut self, job: JobId, rank: Rank, watch_quota: usize, world: &World) {
        let (runner, start) = (world.job(job).schedule.runner(rank), world.job(job).start);
        let notice = self.notice(start.picos(), Subject::Start(self.processes.len() as u16));
        self.notify(notice);
        let (stage, watched) = (Stage::BeforeStart, Vec::new());
        self.processes.push(Process { job, rank, runner, stage, watch_quota, watched });
    }

    pub(super) fn notify(&mut self, notice: Notice) {
        self.notices.insert((notice.at, notice.origin, notice.sequence), notice.subject);
    }

    pub(super) fn next_notice(&self) -> Time {
        self.notices.first_key_value().map_or(NEVER, |(&(at, ..), _)| at)
    }

    /// Does all that they can now.
    pub(super) fn run(&mut self, turn: &mut Turn) {
        loop {
            let moved = if let Some(event) = turn.endpoint.poll_event() {
                self.on_event(event, turn)
            } else if let Some(notice) =
                self.notices.first_entry().filter(|next| next.key().0 <= turn.now)
            {
                let subject = notice.remove();
                self.on_notice(subject, turn)
            } else {
                return;
            };
            if let Some(seat) = moved {
                self.advance(seat, turn);
            }
        }
    }

    /// Starts the operations that are ready.
    fn advance(&mut self, seat: u16, turn: &mut Turn) {
        if self.process(seat).stage != Stage::Running {
            return;
        }
        while let Some((op, action)) = self.process(seat).runner.poll() {
            self.start(Token::new(seat, op), action, turn);
        }
        let process = self.process(seat);
        if process.runner.is_done() {
            process.stage = Stage::Done;
            turn.journal.unfinished_ranks -= u32::from(!turn.world.job(process.job).is_background);
        }
    }

    /// Opens the receiving end of a connection, for its first packet.
    #[cold]
    pub(super) fn greet(&mut self, parcel: &Parcel, turn: &mut Turn) {
        let (id, job) = (parcel.packet.connection, turn.world.job(parcel.from.job));
        let may_receive = |it: &Process| it.job == parcel.from.job && it.stage != Stage::Done;
        // Anything else is a straggler of a connection that has been freed.
        let is_expected = match parcel.packet.body {
            Body::Data(_) if !job.schedule.is_open_loop() => self.processes.iter().any(may_receive),
            Body::Data(_) | Body::Probe(_) => self.channels.contains_key(&id),
            _ => false,
        };
        if is_expected {
            turn.endpoint.establish(turn.instant(), id, parcel.from, &job.profile);
            let early = self.channels.get_mut(&id).map(|it| std::mem::take(&mut it.early));
            for (token, bytes) in early.into_iter().flatten() {
                post_receive(id, token, bytes, turn);
            }
        }
    }

    fn start(&mut self, token: Token, action: Action, turn: &mut Turn) {
        let Process { job: id, rank, .. } = *self.process(token.seat());
        let (world, job) = (turn.world, turn.world.job(id));
        match action {
            Action::Send { to, channel, bytes, last } => {
                let start = Some(Duration::from_picos(turn.now));
                let flow = Flow { start, ..job.flow(id, rank, to, bytes) };
                self.sends.insert(token, flow);
                let connection = world.connection_id(id, rank, to, channel);
                match flow.dst_host == self.host {
                    true => self.send_locally(connection, End::Send, token, bytes, turn),
                    false => self.send(connection, token, &flow, last, turn),
                }
            }
            Action::Receive { from, channel, bytes, last } => {
                let connection = world.connection_id(id, from, rank, channel);
                match job.hosts[from as usize] == self.host {
                    true => self.send_locally(connection, End::Receive, token, bytes, turn),
                    false => self.receive(connection, token, bytes, last, turn),
                }
            }
            Action::Compute(time) => {
                self.post(id, self.host, turn.after(time), Subject::Elapsed(token), turn);
            }
            Action::WaitUntil(time) => {
                let at = (job.start + time).picos().max(turn.now);
                self.post(id, self.host, at, Subject::Elapsed(token), turn);
            }
            Action::Signal { to, signal } if to == rank => {
                self.process(token.seat()).runner.signal(signal);
            }
            Action::Signal { to, signal } => {
                let at = turn.after(job.trigger_delay.unwrap_or(world.least_latency));
                self.post(id, job.hosts[to as usize], at, Subject::Signal(id, to, signal), turn);
            }
        }
    }

    fn send(&mut self, id: ConnectionId, token: Token, flow: &Flow, last: bool, turn: &mut Turn) {
        let (world, job) = (turn.world, turn.world.job(flow.job));
        let is_new = !turn.endpoint.contains(id);
        let address = Address { job: flow.job, ..Address::of(flow.dst_host, &world.topology) };
        turn.endpoint.establish(turn.instant(), id, address, &job.profile);
        self.open(id, last);
        if job.schedule.is_open_loop() {
            // No packet is that quick, so the receive is posted when the first one comes.
            let (at, subject) = (turn.after(world.least_latency), Subject::Expect(id, flow.bytes));
            self.post(flow.job, flow.dst_host, at, subject, turn);
        }
        if let Err(error) = turn.endpoint.send(turn.instant(), id, token.0, flow.bytes) {
            self.fail(token, error, turn);
        }
        let process = self.process(token.seat());
        if is_new && process.watched.len() < process.watch_quota {
            turn.endpoint.watch(id);
            process.watched.push((id, flow.dst, None));
        }
    }

    fn receive(&mut self, id: ConnectionId, token: Token, bytes: u64, last: bool, turn: &mut Turn) {
        let channel = self.open(id, last);
        if turn.endpoint.contains(id) {
            post_receive(id, token, bytes, turn);
        } else {
            channel.early.push((token, bytes));
        }
    }

    /// Takes either end of a message between two of these ranks.
    fn send_locally(
        &mut self,
        id: ConnectionId,
        end: End,
        token: Token,
        bytes: u64,
        turn: &mut Turn,
    ) {
        let job = self.process(token.seat()).job;
        let (send, receive) = match turn.world.job(job).schedule.is_open_loop() {
            true => (token, None),
            false => {
                let Some([send, receive]) = self.local.meet(id, end, token) else { return };
                (send, Some(receive))
            }
        };
        let at = self.local.copy(turn.now, bytes);
        for subject in receive.map(Subject::Elapsed).into_iter().chain([Subject::Copied(send)]) {
            self.post(job, self.host, at, subject, turn);
        }
    }

    /// Gives the seat whose runner may have more to start.
    fn on_event(&mut self, event: Event, turn: &mut Turn) -> Option<u16> {
        match event {
            Event::Sent { connection, token, result: Ok(()) } => {
                let flow = self.finish_send(Token(token), turn);
                self.on_sent(connection, &flow, turn);
                Some(Token(token).seat())
            }
            Event::Sent { token, result: Err(error), .. } => {
                self.fail(Token(token), error, turn);
                None
            }
            Event::Received { connection, token, result: Ok(_) } => {
                self.channel(connection).running -= 1;
                self.free_if_done(connection, turn);
                (Token(token) != Token::NO_RANK).then(|| self.finish(Token(token), turn))
            }
            // A receive that fails never finishes, and its sender reports the flow.
            Event::Received { token, .. } if Token(token) != Token::NO_RANK => {
                turn.on_activity(self.process(Token(token).seat()).job, turn.now);
                None
            }
            _ => None,
        }
    }

    fn on_sent(&mut self, id: ConnectionId, flow: &Flow, turn: &mut Turn) {
        let channel = self.channel(id);
        channel.running -= 1;
        if channel.has_seen_last && channel.running == 0 {
            channel.is_sender_done = true;
            // Late enough for duplicates to have drained, which would open the connection again.
            let linger = turn.world.job(flow.job).profile.settings().min_rto.unwrap_or_default();
            let at = turn.after(linger.max(turn.world.least_latency));
            self.post(flow.job, flow.dst_host, at, Subject::SenderDone(id), turn);
            self.free_if_done(id, turn);
        }
    }

    /// Gives the seat whose runner may have more to start.
    fn on_notice(&mut self, subject: Subject, turn: &mut Turn) -> Option<u16> {
        match subject {
            Subject::Start(seat) => {
                self.process(seat).stage = Stage::Running;
                Some(seat)
            }
            Subject::Elapsed(token) => Some(self.finish(token, turn)),
            Subject::Copied(token) => {
                let flow = self.finish_send(token, turn);
                turn.journal.on_delivery(turn.world.job(flow.job), flow.bytes, turn.now);
                Some(token.seat())
            }
            Subject::Signal(job, rank, signal) => {
                let seat = self.processes.partition_point(|it| (it.job, it.rank) < (job, rank));
                self.processes[seat].runner.signal(signal);
                Some(seat as u16)
            }
            Subject::Expect(id, bytes) => {
                self.receive(id, Token::NO_RANK, bytes, true, turn);
                None
            }
            Subject::SenderDone(id) => {
                self.channels.entry(id).or_default().is_sender_done = true;
                self.free_if_done(id, turn);
                None
            }
        }
    }

    fn process(&mut self, seat: u16) -> &mut Process {
        &mut self.processes[usize::from(seat)]
    }

    fn channel(&mut self, id: ConnectionId) -> &mut Channel {
        self.channels.get_mut(&id).expect("a channel outlives its operations")
    }

    fn open(&mut self, id: ConnectionId, last: bool) -> &mut Channel {
        let channel = self.channels.entry(id).or_default();
        channel.running += 1;
        channel.has_seen_last |= last;
        channel
    }

    /// Gives the token's seat.
    fn finish(&mut self, token: Token, turn: &mut Turn) -> u16 {
        let process = self.process(token.seat());
        process.runner.finish(token.op());
        turn.on_progress(process.job);
        token.seat()
    }

    fn finish_send(&mut self, token: Token, turn: &mut Turn) -> Flow {
        let mut flow = self.sends.remove(&token).expect("each send ends once");
        flow.fct = flow.start.map(|start| Duration::from_picos(turn.now) - start);
        turn.journal.finished.push(flow);
        self.finish(token, turn);
        flow
    }

    fn fail(&mut self, token: Token, error: Error, turn: &mut Turn) {
        let flow = self.sends.remove(&token).expect("each send ends once");
        if !turn.world.job(flow.job).is_background {
            let now = Duration::from_picos(turn.now).as_micros();
            turn.journal.problems.push((flow.job, format!("{flow} failed at {now:.1}us: {error}")));
        }
        self.failed.push(flow);
        turn.on_activity(flow.job, turn.now);
    }

    fn free_if_done(&mut self, id: ConnectionId, turn: &mut Turn) {
        let channel = &self.channels[&id];
        if channel.has_seen_last && channel.running == 0 && channel.is_sender_done {
            let mut watched = self.processes.iter_mut().flat_map(|process| &mut process.watched);
            if let Some((.., last)) = watched.find(|(watched, ..)| *watched == id) {
                last.get_or_insert_with(|| turn.endpoint.path_stats(id).to_vec());
            }
            self.channels.remove(&id);
            turn.endpoint.forget(id);
        }
    }

    pub(super) fn read_paths(&self, endpoint: &mut Endpoint<Address>, mut read: impl PathReader) {
        for Process { job, rank, watched, .. } in &self.processes {
            for (index, (id, dst, last)) in watched.iter().enumerate() {
                let totals = last.as_deref().unwrap_or_else(|| endpoint.path_stats(*id));
                read((*job, *rank, index), *dst, totals);
            }
        }
    }

    fn notice(&mut self, at: Time, subject: Subject) -> Notice {
        self.notices_sent += 1;
        // Short of NEVER, so that a wait too long to simulate is reported as such.
        Notice { at: at.min(NEVER - 1), origin: self.host, sequence: self.notices_sent, subject }
    }

    fn post(&mut self, job: JobId, to: NodeId, at: Time, subject: Subject, turn: &mut Turn) {
        let notice = self.notice(at, subject);
        turn.on_activity(job, notice.at);
        if to == self.host {
            self.notify(notice);
        } else {
            turn.journal.notices.push((to, notice));
        }
    }

    /// Reports what is left: unfinished flows, and what they wait for.
    pub(super) fn conclude(
        &self,
        world: &World,
        flows: &mut Vec<Flow>,
        waits: &mut Vec<(JobId, String)>,
    ) {
        flows.extend(self.failed.iter().chain(self.sends.values()));
        let stuck = self.sends.values().filter(|flow| !world.job(flow.job).is_background);
        waits.extend(stuck.map(|it| (it.job, format!("{it} waits for its receive to be posted"))));
        for Process { job, rank, runner, .. } in &self.processes {
            for (flow, wait) in world.job(*job).held_back(*job, *rank, runner) {
                flows.extend(flow);
                waits.push((*job, wait));
            }
        }
    }
}

/// A receive on a connection that has failed just never finishes, like those posted before.
fn post_receive(id: ConnectionId, token: Token, bytes: u64, turn: &mut Turn) {
    turn.endpoint.receive(turn.instant(), id, token.0, bytes).ok();
}
