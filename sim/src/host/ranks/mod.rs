//! The applications on a host: they start their runners' operations, and tell them when they end.

mod connections;
mod messages;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use connections::Channel;
use rustc_hash::FxHashMap;
use spraynet_traces::{Action, Rank, Runner};
use spraynet_transport::packet::ConnectionId;
use spraynet_transport::units::{Duration, Instant};
use spraynet_transport::{Endpoint, Error, PathStats};

use super::Nic;
use super::cpu::Core;
use super::inside::{Inside, Piece};
use super::journal::{Journal, Notice, Subject, Token, World};
use super::local::{End, Local};
use crate::frame::Address;
use crate::topology::NodeId;
use crate::{Flow, JobId, NEVER, RankTimes, Time};

/// What the ranks can reach while they run.
pub(super) struct Turn<'a> {
    pub(super) now: Time,
    pub(super) nics: &'a mut [Nic],
    pub(super) world: &'a World,
    pub(super) journal: &'a mut Journal,
}

impl Turn<'_> {
    #[inline]
    pub(super) fn endpoint(&mut self, nic: u16) -> &mut Endpoint<Address> {
        &mut self.nics[usize::from(nic)].endpoint
    }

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
    channels: FxHashMap<ConnectionId, Channel>,
    /// The running sends.
    sends: FxHashMap<Token, Flow>,
    failed: Vec<Flow>,
    local: Local,
    /// Without one, messages are at the NIC as soon as they are sent.
    inside: Option<Box<Inside>>,
    notices: BinaryHeap<Reverse<Notice>>,
    notices_sent: u64,
    /// By NIC, if packets cost time.
    pub(super) cores: Vec<Core>,
}

impl Ranks {
    pub(super) fn new(host: NodeId, world: &World) -> Self {
        let topology = &world.topology;
        let rate =
            topology.links()[topology.ports(topology.nic_node(host, 0))[0].link as usize].rate;
        let inside = world.server.clone().map(|server| Box::new(Inside::new(server)));
        let (channels, sends, failed, notices) = Default::default();
        let (processes, local) = (Vec::with_capacity(1), Local::new(rate));
        Self {
            host,
            processes,
            channels,
            sends,
            failed,
            local,
            inside,
            notices,
            notices_sent: 0,
            cores: Core::all_of(host, world),
        }
    }

    pub(super) fn inside(&self) -> Option<&Inside> {
        self.inside.as_deref()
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
        self.notices.push(Reverse(notice));
    }

    pub(super) fn next_notice(&self) -> Time {
        let notice = self.notices.peek().map_or(NEVER, |first| first.0.at);
        self.inside().map_or(notice, |inside| inside.next_time().min(notice))
    }

    /// Does all that they can now.
    pub(super) fn run(&mut self, turn: &mut Turn) {
        loop {
            let mut nics = (0..).zip(turn.nics.iter_mut());
            let event = nics.find_map(|(number, nic)| Some((nic.endpoint.poll_event()?, number)));
            let moved = if let Some((event, nic)) = event {
                self.on_event(event, nic, turn)
            } else if let Some(output) = self.inside.as_mut().and_then(|it| it.poll(turn.now)) {
                self.on_output(output, turn)
            } else if let Some(&Reverse(notice)) =
                self.notices.peek().filter(|first| first.0.at <= turn.now)
            {
                self.notices.pop();
                self.on_notice(notice.subject, turn)
            } else {
                return self.inside.iter_mut().for_each(|inside| inside.settle());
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
        process.runner.tell_time(Duration::from_picos(turn.now));
        if process.runner.is_done() {
            process.stage = Stage::Done;
            turn.journal.on_rank_done(process.job, turn.now);
            turn.journal.finished_ranks += u32::from(!turn.world.job(process.job).is_background);
        }
    }

    fn start(&mut self, token: Token, action: Action, turn: &mut Turn) {
        let Process { job: id, rank, .. } = *self.process(token.seat());
        let (world, job) = (turn.world, turn.world.job(id));
        match action {
            Action::Send { to, channel, bytes, last } => {
                let connection = world.connection_id(id, rank, to, channel);
                let start = Some(Duration::from_picos(turn.now));
                let flow = Flow { start, ..job.flow(id, rank, to, bytes) };
                self.send(Piece { connection, token, bytes, last }, channel, flow, turn);
            }
            Action::Receive { from, channel, bytes, last } => {
                let connection = world.connection_id(id, from, rank, channel);
                let message = Piece { connection, token, bytes, last };
                match job.hosts[from as usize] == self.host {
                    true => self.meet(message, End::Receive, turn),
                    false => self.receive(message, id, rank, turn),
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
                let delay = job.trigger_delay.unwrap_or(world.least_latency);
                let at = turn.after(delay.max(world.round_length));
                self.post(id, job.hosts[to as usize], at, Subject::Signal(id, to, signal), turn);
            }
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
            Subject::Copied(token) => Some(self.finish_copy(token, turn)),
            Subject::Signal(job, rank, signal) => {
                let seat = self.processes.partition_point(|it| (it.job, it.rank) < (job, rank));
                self.processes[seat].runner.signal(signal);
                Some(seat as u16)
            }
            Subject::Expect(job, rank, connection, bytes) => {
                let message = Piece { connection, token: Token::NO_RANK, bytes, last: true };
                self.receive(message, job, rank, turn);
                None
            }
            Subject::SenderDone(id) => {
                self.on_sender_done(id, turn);
                None
            }
        }
    }

    fn process(&mut self, seat: u16) -> &mut Process {
        &mut self.processes[usize::from(seat)]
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

    /// Gives the token's seat.
    fn finish_copy(&mut self, token: Token, turn: &mut Turn) -> u16 {
        let flow = self.finish_send(token, turn);
        turn.journal.on_delivery(turn.world.job(flow.job), flow.bytes, turn.now);
        token.seat()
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

    pub(super) fn call_times(&self) -> impl Iterator<Item = RankTimes> {
        self.processes.iter().filter_map(|it| RankTimes::of(it.job, it.rank, &it.runner))
    }

    /// Reports what is left: unfinished flows, and what they wait for.
    pub(super) fn conclude(
        &self,
        world: &World,
        flows: &mut Vec<Flow>,
        waits: &mut Vec<(JobId, String)>,
    ) {
        let mut sends: Vec<_> = self.sends.iter().collect();
        sends.sort_unstable_by_key(|(token, _)| *token);
        let sends = sends.into_iter().map(|(_, flow)| flow);
        flows.extend(self.failed.iter().chain(sends.clone()));
        let stuck = sends.filter(|flow| !world.job(flow.job).is_background);
        waits.extend(stuck.map(|it| (it.job, format!("{it} waits for its receive to be posted"))));
        for Process { job, rank, runner, .. } in &self.processes {
            for (flow, wait) in world.job(*job).held_back(*job, *rank, runner) {
                flows.extend(flow);
                waits.push((*job, wait));
            }
        }
    }
}
