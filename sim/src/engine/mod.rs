//! The engine: rounds in place of a global event queue.
//!
//! Nothing passes from one node to another in less than a window, the least link latency. So
//! within one window each node can be run alone, on its own arrivals and timers, while its state
//! is in cache. What it sends lands in a later round. The result depends neither on the order in
//! which a round visits the nodes nor on where rounds begin and end.

mod build;
mod conclude;
mod post;
mod watchdog;

use std::hint::black_box;
use std::ops::ControlFlow;

pub(crate) use post::Post;
use spraynet_transport::units::Duration;
use watchdog::Watchdog;

use crate::frame::Frame;
use crate::host::{Host, Journal, World};
use crate::ideal::IdealTimes;
use crate::series::Sampler;
use crate::switch::{Discipline, Switch};
use crate::topology::{NodeId, Routes};
use crate::{Ending, Flow, Job, NEVER, Outcome, Scenario, SetupError, Time};

/// Keeps an offset within a round small enough to share a sort key with a port.
const MAX_WINDOW: Duration = Duration::from_secs(1);
/// Well short of where picoseconds overflow.
const MAX_TIME: Duration = Duration::from_secs(200 * 86_400);

/// How many hosts have their arrivals and their state loaded at a time.
const WARM_HOSTS: usize = 16;

/// Where a run has got to.
pub struct Progress<'a> {
    /// The simulated time.
    pub now: Duration,
    /// The flows that have finished since the last call.
    pub finished: &'a [Flow],
    /// Payload that has reached its receivers, without that of background jobs.
    pub delivered_bytes: u64,
    /// For how long only background jobs have got anywhere.
    pub quiet: Duration,
}

/// A run, ready to start.
pub struct Simulation {
    world: World,
    hosts: Vec<Host>,
    switches: Vec<Switch>,
    discipline: Discipline,
    post: Post,
    journal: Journal,
    sampler: Sampler,
    ideal: IdealTimes,
    window: Time,
    /// How long nothing may move before the run is stuck.
    patience: Time,
    watchdog: Watchdog,
    /// All before this has been run.
    now: Time,
    due: Vec<NodeId>,
    arrivals: Vec<Frame>,
}

impl Simulation {
    /// Builds the hosts and switches.
    pub fn new(scenario: Scenario) -> Result<Self, SetupError> {
        scenario.check()?;
        let world = build::world(&scenario);
        let (topology, jobs) = (&world.topology, &scenario.jobs);
        let trigger_delays = jobs.iter().filter_map(|job| job.trigger_delay);
        let window = trigger_delays.fold(world.least_latency.min(MAX_WINDOW), Ord::min).picos();
        let routes = Routes::compute(topology, &[]);
        let (mut hosts, switches) = build::nodes(&scenario, &routes);
        let watchers = build::seat_ranks(&scenario, &world, &mut hosts);
        let mut post = Post::new(topology.nodes(), window);
        jobs.iter().flat_map(Job::ranks).for_each(|(_, host)| post.wake(host, 0));
        let profiles: Vec<_> = jobs.iter().map(|job| job.profile.clone()).collect();
        let header_bytes = profiles.iter().map(|profile| profile.data_overhead()).max();
        let peer_timeouts =
            scenario.foreground().filter_map(|job| job.profile.settings().peer_timeout);
        Ok(Self {
            discipline: Discipline::new(&scenario.fabric, header_bytes.unwrap_or_default()),
            sampler: Sampler::new(&scenario, watchers),
            ideal: IdealTimes::new(topology.clone(), routes, profiles),
            journal: Journal::new(jobs),
            patience: (peer_timeouts.max().unwrap_or_default() * 2).picos(),
            watchdog: Watchdog::new(&scenario),
            world,
            hosts,
            switches,
            post,
            window,
            now: 0,
            due: Vec::new(),
            arrivals: Vec::new(),
        })
    }

    /// Runs to the end. `observe` is called after each round, and may stop the run.
    pub fn run(mut self, mut observe: impl FnMut(Progress) -> ControlFlow<()>) -> Outcome {
        let mut problem = None;
        let ending = loop {
            let start = self.post.next_time().max(self.now);
            if self.journal.unfinished_ranks == 0 {
                break Ending::Done;
            } else if start == NEVER || self.is_stalled(start) {
                break Ending::Stuck;
            } else if start > MAX_TIME.picos() {
                problem = Some(format!("simulated time ran past its limit, {MAX_TIME}"));
                break Ending::Stuck;
            } else if start >= self.watchdog.next_look && self.is_deadlocked(start) {
                break Ending::Stuck;
            }
            self.sampler.catch_up(
                start,
                self.journal.progress_at,
                &mut self.hosts,
                &mut self.switches,
            );
            // A round ends where a bin does, so that the sample falls between rounds.
            let limit = self.sampler.next_time().min(self.watchdog.next_look);
            self.now = (start + self.window).min(limit);
            self.round(start, self.now);

            self.journal.finished.iter_mut().for_each(|flow| self.ideal.fill_in(flow));
            self.journal
                .finished
                .sort_by_key(|flow| flow.start.zip(flow.fct).map(|(start, fct)| start + fct));
            let verdict = observe(Progress {
                now: Duration::from_picos(self.now),
                finished: &self.journal.finished,
                delivered_bytes: self.journal.delivered_bytes,
                quiet: Duration::from_picos(self.now.saturating_sub(self.journal.active_until)),
            });
            self.journal.finished.clear();
            if verdict.is_break() && self.journal.unfinished_ranks > 0 {
                break Ending::Interrupted;
            }
        };
        self.conclude(ending, problem)
    }

    fn round(&mut self, start: Time, end: Time) {
        self.post.begin_round(end, &mut self.due);
        // Host `n` has mailbox `n`, whatever the numbers of its NICs.
        let first_switch = self.world.topology.hosts() as usize;
        let hosts = self.due.partition_point(|&node| (node as usize) < self.hosts.len());
        for (turn, &node) in self.due.iter().enumerate() {
            if turn < hosts && turn.is_multiple_of(WARM_HOSTS) {
                let next = &self.due[turn..hosts.min(turn + WARM_HOSTS)];
                self.post.warm(next);
                black_box(
                    next.iter().fold(0, |sum, &host| sum ^ self.hosts[host as usize].touch()),
                );
            }
            self.post.collect(node, start, end, &mut self.arrivals);
            let arrivals = &self.arrivals;
            let wake = match (node as usize).checked_sub(first_switch) {
                Some(index) => {
                    self.switches[index].run(arrivals, end, &self.discipline, &mut self.post)
                }
                None => self.hosts[node as usize].run(
                    arrivals,
                    start..end,
                    &self.world,
                    &mut self.post,
                    &mut self.journal,
                ),
            };
            self.post.sleep(node, wake, end);
        }
        for (host, notice) in self.journal.notices.drain(..) {
            self.post.wake(host, notice.at);
            self.hosts[host as usize].notify(notice);
        }
    }

    fn is_deadlocked(&mut self, now: Time) -> bool {
        let Self { watchdog, journal, switches, world, .. } = self;
        watchdog.finds_deadlock(now, journal.active_until, switches, &world.topology)
    }

    /// Whether only probes are left: peers that wait for each other keep each other alive for ever.
    /// A connection that has something to send either sends it or fails within the peer timeout.
    fn is_stalled(&mut self, now: Time) -> bool {
        let is_quiet = now.saturating_sub(self.journal.active_until) > self.patience;
        if is_quiet && self.hosts.iter_mut().any(|host| host.is_pacing(&self.world)) {
            self.journal.active_until = now;
            return false;
        }
        is_quiet
    }
}
