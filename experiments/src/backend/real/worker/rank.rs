//! The application on a real host: it turns its runner's operations into messages and timers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use spraynet_datapath::{Address, Statistics};
use spraynet_files::config::Problem;
use spraynet_sim::{Flow, Scenario};
use spraynet_traces::{Action, OpId, Rank, Runner, SignalId};
use spraynet_transport::units::Duration;

use super::channel::{Event, Message, Name};
use super::connections::{Connections, OPENED_AHEAD};
use super::load::Meter;
use crate::backend::real::messages::{Conclusion, Progress, Signal};
use crate::backend::real::{from_std, to_std};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Elapsed(OpId),
    /// With a number that tells equal ones apart.
    Signal(SignalId, u64),
}

pub(super) struct Process {
    pub(super) connections: Connections,
    rank: Rank,
    scenario: Scenario,
    runner: Runner,
    /// It may lie ahead.
    start: Option<Instant>,
    has_begun: bool,
    timers: BTreeSet<(Duration, Timer)>,
    /// The running sends.
    sends: BTreeMap<OpId, Flow>,
    failed: Vec<Flow>,
    failed_receives: Vec<String>,
    signals: Vec<Signal>,
    progress: Progress,
    /// The counts at the start.
    before: (Statistics, u64, Meter),
}

impl Process {
    pub(super) fn new(rank: Rank, scenario: Scenario, connections: Connections) -> Self {
        let (timers, sends, failed, failed_receives, signals, progress, before) =
            Default::default();
        let runner = scenario.jobs[0].schedule.runner(rank);
        Self {
            connections,
            rank,
            scenario,
            runner,
            start: None,
            has_begun: false,
            timers,
            sends,
            failed,
            failed_receives,
            signals,
            progress,
            before,
        }
    }

    pub(super) fn connect(
        &mut self,
        peers: &[Vec<[u8; Address::LEN]>],
        payload: u32,
    ) -> Result<(), Problem> {
        let read = |engines: &Vec<[u8; Address::LEN]>| {
            engines.iter().map(|bytes| Address::from_bytes(bytes)).collect()
        };
        let peers = peers.iter().map(read).collect::<Result<_, _>>().map_err(Problem::new)?;
        self.connections.meet(peers, payload as usize);
        for (to, channel) in
            self.scenario.jobs[0].schedule.first_connections(self.rank, OPENED_AHEAD)
        {
            self.connections.open(Name { from: self.rank, to, channel });
        }
        Ok(())
    }

    pub(super) fn start(&mut self, at: Instant) {
        self.start = Some(at);
        self.before = (self.connections.statistics(), self.connections.opened(), Meter::read());
    }

    pub(super) fn hear(&mut self, Signal { signal, at, .. }: Signal) {
        self.progress.activity += 1;
        self.timers.insert((at, Timer::Signal(SignalId(signal), self.progress.activity)));
    }

    /// Those for other ranks.
    pub(super) fn take_signals(&mut self) -> impl Iterator<Item = Signal> {
        self.signals.drain(..)
    }

    /// Does all that it can now.
    pub(super) fn advance(&mut self) {
        let mut events = Vec::new();
        loop {
            while let Some(now) = self.now() {
                if let Some((op, action)) = self.runner.poll() {
                    self.begin(op, action, now);
                } else if self.timers.first().is_some_and(|&(at, _)| at <= now) {
                    match self.timers.pop_first().expect("it was just seen").1 {
                        Timer::Elapsed(op) => self.finish(op, now),
                        Timer::Signal(signal, _) => self.runner.signal(signal),
                    }
                } else {
                    break;
                }
                self.progress.activity += 1;
            }
            let now = to_std(self.now().unwrap_or_default());
            self.connections.advance(now, &mut events);
            if events.is_empty() {
                return;
            }
            let now = self.now().unwrap_or_default();
            events.drain(..).for_each(|event| self.on_event(event, now));
        }
    }

    /// Until there is something to [`advance`](Self::advance), or `is_called` says so.
    pub(super) fn wait(&mut self, is_called: impl FnMut() -> bool) {
        let next = match self.has_begun {
            true => {
                let timer = self.timers.first().map(|&(at, _)| to_std(at));
                timer.into_iter().chain(self.connections.next_reading()).min()
            }
            false => Some(Default::default()),
        };
        let next = self.start.zip(next).map(|(start, at)| start + at);
        let timeout = next.map(|next| next.saturating_duration_since(Instant::now()));
        self.connections.wait(timeout.unwrap_or(std::time::Duration::MAX), is_called);
    }

    pub(super) fn report(&mut self) -> Progress {
        let (finished, problems) = (&mut self.progress.finished, &mut self.progress.problems);
        Progress {
            finished: std::mem::take(finished),
            problems: std::mem::take(problems),
            activity: self.progress.activity + self.connections.statistics().transport.data_packets,
            is_done: self.runner.is_done(),
            is_sending: !self.sends.is_empty(),
            has_timers: !self.has_begun || !self.timers.is_empty(),
            ..self.progress
        }
    }

    pub(super) fn conclude(&mut self) -> Conclusion {
        let mut unfinished: Vec<_> =
            self.failed.iter().chain(self.sends.values()).copied().collect();
        let waiting = self.sends.values().map(|flow| format!("{flow} has not been received"));
        let mut waits: Vec<_> = waiting.collect();
        for blocked in self.runner.blocked(usize::MAX) {
            if let Action::Send { to, bytes, .. } = blocked.action {
                unfinished.push(self.flow(to, bytes));
            }
            waits.push(blocked.to_string());
        }
        waits.append(&mut self.failed_receives);
        let now = to_std(self.now().unwrap_or_default());
        let (statistics, opened, meter) = &self.before;
        Conclusion {
            unfinished,
            waits,
            watched: self.connections.watched(now),
            statistics: [*statistics, self.connections.statistics()],
            late_connections: self.connections.opened() - opened,
            load: meter.load_since(),
            progress: self.report(),
        }
    }

    /// The time of the run, once that has begun.
    fn now(&mut self) -> Option<Duration> {
        let now = Instant::now().checked_duration_since(self.start?).map(from_std);
        self.has_begun = now.is_some();
        now
    }

    fn begin(&mut self, op: OpId, action: Action, now: Duration) {
        match action {
            Action::Send { to, channel, bytes, last } => {
                self.sends.insert(op, Flow { start: Some(now), ..self.flow(to, bytes) });
                let name = Name { from: self.rank, to, channel };
                self.connections.send(name, Message { op, bytes, is_last: last }, to_std(now));
            }
            Action::Receive { from, channel, bytes, last } => {
                let name = Name { from, to: self.rank, channel };
                self.connections.receive(name, Message { op, bytes, is_last: last });
            }
            Action::Compute(time) => _ = self.timers.insert((now + time, Timer::Elapsed(op))),
            Action::WaitUntil(time) => _ = self.timers.insert((time, Timer::Elapsed(op))),
            Action::Signal { to, signal } if to == self.rank => self.runner.signal(signal),
            Action::Signal { to, signal } => {
                let at = now + self.scenario.jobs[0].trigger_delay.unwrap_or_default();
                self.signals.push(Signal { to, signal: signal.0, at });
            }
        }
    }

    fn on_event(&mut self, event: Event, now: Duration) {
        self.progress.activity += 1;
        match event {
            Event::Verified(bytes) => {
                self.progress.verified_bytes += bytes as u64;
                self.progress.worked_at = now;
            }
            Event::WrongByte(Name { from, to, .. }, place) => {
                let problem = format!("byte {place} of a flow {from}->{to} is not what was sent");
                self.progress.problems.push(problem);
            }
            Event::Ended(op, Ok(())) => {
                let flow = self.sends.remove(&op);
                let flow = flow.map(|flow| Flow { fct: flow.start.map(|at| now - at), ..flow });
                self.progress.finished.extend(flow);
                self.finish(op, now);
            }
            Event::Ended(op, Err(error)) => {
                let cause = format!("failed at {:.1}us: {error}", now.as_micros());
                match self.sends.remove(&op) {
                    Some(flow) => {
                        self.progress.problems.push(format!("{flow} {cause}"));
                        self.failed.push(flow);
                    }
                    None => self
                        .failed_receives
                        .push(format!("a receive of rank {} {cause}", self.rank)),
                }
            }
        }
    }

    fn finish(&mut self, op: OpId, now: Duration) {
        self.runner.finish(op);
        self.progress.worked_at = now;
    }

    fn flow(&self, dst: Rank, bytes: u64) -> Flow {
        let [src_host, dst_host] =
            [self.rank, dst].map(|rank| self.scenario.jobs[0].hosts[rank as usize]);
        Flow { src: self.rank, dst, src_host, dst_host, bytes, ..Flow::default() }
    }
}
