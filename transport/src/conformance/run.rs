//! Four endpoints that send their messages across the fabric, and the watch on their progress.

use std::sync::Arc;

use super::fabric::{Fabric, Frame, MISHAP_AT};
use super::trial::{Mishap, Trial};
use crate::packet::{ConnectionId, Marks, Packet};
use crate::policy::PathId;
use crate::units::{Duration, Instant};
use crate::{Arrival, Endpoint, Event, Profile, Rng};

const HOSTS: u64 = 4;
/// Senders and receivers: an incast, two connections of one NIC, and one the other way.
const CONNECTIONS: [(u32, u32); 5] = [(1, 0), (2, 0), (3, 0), (3, 0), (0, 1)];
/// The sizes that each connection sends, before and after a pause.
const WAVES: [&[u64]; 2] = [&[500_001], &[0, 1, 100_000]];
const PAUSE_RTTS: u64 = 200;
/// Far beyond any timeout and its back-off in these trials.
const STALL_RTTS: u64 = 20_000;
/// Per round trip. Pacing a fast link takes a few hundred.
const MOST_WAKES: u32 = 3000;

/// One packet that a host sent.
#[derive(PartialEq)]
pub(super) struct Departure {
    pub(super) at: Duration,
    connection: ConnectionId,
    path: PathId,
    wire_bytes: u32,
}

struct Host {
    endpoint: Endpoint<u32>,
    free_at: Duration,
    /// Timers that came due since `Run::counted_from`.
    wakes: u32,
}

pub(super) struct Run<'a> {
    trial: &'a Trial,
    /// What the clock reads at the start.
    epoch: Instant,
    pub(super) now: Duration,
    pub(super) departures: Vec<Departure>,
    hosts: Vec<Host>,
    fabric: Fabric<'a>,
    /// Unfinished sends, by connection. `None` once it has left.
    sends: [Option<usize>; CONNECTIONS.len()],
    progress_at: Duration,
    counted_from: Duration,
}

impl<'a> Run<'a> {
    pub(super) fn new(trial: &'a Trial, epoch: Instant) -> Self {
        let rng = |label| Rng::new(1).derive(label);
        let host = |number| Host {
            endpoint: Endpoint::new(rng(number)),
            free_at: Duration::ZERO,
            wakes: 0,
        };
        Self {
            trial,
            epoch,
            now: Duration::ZERO,
            departures: Vec::new(),
            hosts: (0..HOSTS).map(host).collect(),
            fabric: Fabric::new(trial, epoch, rng(HOSTS)),
            sends: [Some(0); CONNECTIONS.len()],
            progress_at: Duration::ZERO,
            counted_from: Duration::ZERO,
        }
    }

    /// Runs until all has arrived.
    pub(super) fn finish(&mut self, profile: &Arc<Profile>) -> Result<(), String> {
        let rtt = self.trial.rtt;
        self.post(WAVES[0], profile)?;
        if self.trial.mishap == Some(Mishap::Departure) {
            self.run_for(rtt * MISHAP_AT)?;
            self.hosts.iter_mut().for_each(|host| host.endpoint.forget(ConnectionId(0)));
            self.sends[0] = None;
        }
        self.deliver()?;
        self.run_for(rtt * PAUSE_RTTS)?;
        self.post(WAVES[1], profile)?;
        self.deliver()
    }

    fn post(&mut self, sizes: &[u64], profile: &Arc<Profile>) -> Result<(), String> {
        let now = self.epoch + self.now;
        for (number, ((from, to), sends)) in
            CONNECTIONS.into_iter().zip(&mut self.sends).enumerate()
        {
            let (id, Some(sends)) = (ConnectionId(number as u64), sends) else { continue };
            let ends = self.hosts.get_disjoint_mut([from as usize, to as usize]);
            let [sender, receiver] = ends.expect("two hosts").map(|host| &mut host.endpoint);
            sender.establish(now, id, to, profile);
            receiver.establish(now, id, from, profile);
            for &size in sizes {
                let posted = receiver.receive(now, id, 0, size);
                posted.and_then(|_| sender.send(now, id, 0, size)).map_err(failed)?;
                *sends += 1;
            }
            // So that what the policy publishes is stored.
            sender.watch(id);
        }
        Ok(())
    }

    fn run_for(&mut self, time: Duration) -> Result<(), String> {
        let end = self.now + time;
        while self.now < end {
            self.step()?;
            self.now = self.next_time().min(end);
        }
        Ok(())
    }

    fn deliver(&mut self) -> Result<(), String> {
        self.progress_at = self.now;
        loop {
            self.step()?;
            if self.sends.iter().flatten().all(|&sends| sends == 0) {
                return Ok(());
            }
            let next = self.next_time();
            if next - self.progress_at > self.trial.rtt * STALL_RTTS {
                self.now = self.progress_at;
                return Err(format!(
                    "it stalls: nothing more arrives for {STALL_RTTS} round trips. Look for a rate \
                     near zero, or for credit that is never granted or has no `deadline`."
                ));
            }
            self.now = next;
        }
    }

    fn next_time(&self) -> Duration {
        let clock = self.epoch + self.now;
        let wakes = self.hosts.iter().flat_map(|Host { endpoint, free_at, .. }| {
            let timer = endpoint.deadline().map(|at| self.now + clock.until(at));
            [timer, endpoint.may_transmit().then_some(self.now.max(*free_at))]
        });
        wakes.chain([self.fabric.next_arrival()]).flatten().min().unwrap_or(Duration::MAX)
    }

    fn step(&mut self) -> Result<(), String> {
        let clock = self.epoch + self.now;
        while let Some(Frame { from, to, packet, marks }) = self.fabric.take_arrived(self.now) {
            let endpoint = &mut self.hosts[to as usize].endpoint;
            if endpoint.handle_packet(clock, from, &packet, Arrival { at: clock, marks }).is_some()
            {
                self.progress_at = self.now;
            }
        }
        if self.now - self.counted_from >= self.trial.rtt {
            self.counted_from = self.now;
            self.hosts.iter_mut().for_each(|host| host.wakes = 0);
        }
        (0..HOSTS as u32).try_for_each(|host| self.serve(host, clock))
    }

    fn serve(&mut self, from: u32, clock: Instant) -> Result<(), String> {
        let Host { endpoint, free_at, wakes } = &mut self.hosts[from as usize];
        *wakes += u32::from(endpoint.deadline().is_some_and(|at| !clock.is_before(at)));
        if *wakes > MOST_WAKES {
            return Err(format!(
                "there is a timer storm: over {MOST_WAKES} in one round trip. Scale timers from \
                 `cx.base_rtt()`. A scheduler's `deadline` must be `None` or in the future once \
                 `poll_grant` has nothing to give."
            ));
        }
        endpoint.handle_timeout(clock);
        while let Some(event) = endpoint.poll_event() {
            match event {
                Event::Failed { error, .. } => return Err(failed(error)),
                Event::Sent { connection, result: Ok(()), .. } => {
                    self.sends[connection.0 as usize].iter_mut().for_each(|sends| *sends -= 1);
                }
                _ => {}
            }
        }
        let mut packet = Packet::default();
        if *free_at <= self.now
            && let Some(transmit) = endpoint.poll_transmit(clock, &mut packet)
        {
            let (Packet { connection, path, .. }, wire_bytes) = (&packet, transmit.wire_bytes);
            self.departures.push(Departure {
                at: self.now,
                connection: *connection,
                path: *path,
                wire_bytes,
            });
            *free_at = self.now + self.trial.rate.time_for(wire_bytes.into());
            let frame = Frame { from, to: transmit.to, packet, marks: Marks::NONE };
            self.fabric.carry(self.now, frame, wire_bytes);
        }
        Ok(())
    }
}

fn failed(error: crate::Error) -> String {
    format!("it stalls until a connection fails: {error}")
}
