//! Leads the workers through one run: connect, start together, report, stop.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration as Elapsed, Instant};

use spraynet_files::config::Problem;
use spraynet_sim::topology::Routes;
use spraynet_sim::{Ending, IdealTimes, JobId};
use spraynet_traces::Rank;
use spraynet_transport::units::{Bytes, Duration};
use spraynet_transport::{Profile, Settings};

use super::messages::{
    Answer, Assignment, Conclusion, Listening, Load, Meeting, Order, Progress, Site,
};
use super::{Crew, cast, from_std, to_std};
use crate::backend::Observer;
use crate::backend::record::Recorder;
use crate::experiment::{Builder, Experiment};

/// From the order to start until the start, so that all have it in time.
const LEAD: Elapsed = Elapsed::from_millis(30);
const LEAD_PER_RANK: Elapsed = Elapsed::from_micros(500);
const BETWEEN_REPORTS: Elapsed = Elapsed::from_millis(50);
const BETWEEN_REPORTS_PER_RANK: Elapsed = Elapsed::from_millis(2);
const CLOCK_READINGS: usize = 5;
/// For any answer, on top of the transport's own patience.
const PATIENCE: Elapsed = Elapsed::from_secs(20);

/// What a back end gives the conductor besides the workers.
pub(in crate::backend) struct Stage<'a> {
    pub(in crate::backend) builder: &'a Builder<'a>,
    pub(in crate::backend) site: Site,
    /// Called when the connections are open, before the start is set.
    pub(in crate::backend) on_connected: &'a dyn Fn() -> Result<(), Problem>,
    /// Hears when the run will start.
    pub(in crate::backend) on_start: &'a mut dyn FnMut(Instant),
    pub(in crate::backend) observe: &'a mut dyn Observer,
}

/// All that the workers did in one run.
pub(in crate::backend) struct Performance {
    pub(super) recorder: Recorder,
    pub(super) ideal: IdealTimes,
    /// By job, as the workers filled it in. `None` for TCP.
    pub(super) transports: Vec<Option<Settings>>,
    pub(super) modes: BTreeSet<String>,
    pub(super) ending: Ending,
    pub(super) problems: Vec<(Option<JobId>, String)>,
    pub(super) ended_at: Duration,
    pub(super) conclusions: Vec<Conclusion>,
    /// By worker.
    pub(super) loads: Vec<Load>,
}

/// Fails only if the run could not start.
pub(in crate::backend) fn conduct(
    crew: &mut Crew,
    experiment: &Experiment,
    stage: Stage,
) -> Result<Performance, Problem> {
    let ranks = 0..cast(&experiment.scenario).len() as u32;
    let timeouts = experiment.scenario.jobs.iter().map(|job| job.profile.settings().peer_timeout);
    let peer_timeout = to_std(timeouts.max().flatten().unwrap_or_default());
    let mut conductor = Conductor { crew, ranks: ranks.clone(), peer_timeout, experiment, stage };
    let performance = conductor.perform();
    crew.tell(ranks, &Order::Release);
    performance
}

struct Conductor<'a, 'b> {
    crew: &'a mut Crew,
    /// The workers, by their rank in the team.
    ranks: Range<Rank>,
    peer_timeout: Elapsed,
    experiment: &'a Experiment,
    stage: Stage<'b>,
}

impl Conductor<'_, '_> {
    fn perform(&mut self) -> Result<Performance, Problem> {
        let mut performance = self.connect()?;
        (self.stage.on_connected)()?;
        let start = self.start()?;
        let mut ending = self.follow(&mut performance);
        let stopped_at = start.elapsed();
        for (_, answer) in self.ask(self.ranks.clone(), &Order::Stop) {
            if let Answer::Conclusion { mut ranks, load } = answer {
                ranks.iter_mut().for_each(|it| performance.take(&mut it.progress));
                performance.conclusions.append(&mut ranks);
                performance.loads.push(load);
            }
        }
        if let Err(lost) = self.crew.check() {
            performance.problems.insert(0, (None, lost.cause().to_owned()));
        }
        if ending != Ending::Interrupted && !performance.problems.is_empty() {
            ending = Ending::Stuck;
        }
        // Workers tell only of finished operations, and links carry more than those. A background
        // job has gone on until now.
        let has_background = self.experiment.scenario.jobs.iter().any(|job| job.is_background);
        if ending != Ending::Done || has_background {
            performance.ended_at = from_std(stopped_at);
        }
        Ok(Performance { ending, ..performance })
    }

    fn connect(&mut self) -> Result<Performance, Problem> {
        let Experiment { config, scenario, asked_transports, .. } = self.experiment;
        let inputs = self.stage.builder.input_files().into_iter();
        let assignment = Assignment {
            config: config.to_json().to_string(),
            inputs: inputs.map(|(name, source)| (name, source.text().to_owned())).collect(),
            transports: asked_transports.clone(),
            site: self.stage.site.clone(),
        };
        let mut listeners = Vec::new();
        for answer in self.require(self.ranks.clone(), &Order::Prepare(assignment.into()))? {
            if let Answer::Listening(mut ranks) = answer {
                listeners.append(&mut ranks);
            }
        }
        listeners.sort_by_key(|it| (it.job, it.rank));
        let (topology, network) = (scenario.fabric.topology(), scenario.fabric.network());
        let (mut meetings, mut transports, mut profiles) = (Vec::new(), Vec::new(), Vec::new());
        for (job, asked) in (0..).zip(asked_transports) {
            let ranks = || listeners.iter().filter(|it| it.job == job);
            // Two ends agree on the smaller packets.
            let transport =
                ranks().filter_map(|it| it.transport.clone()).min_by_key(Settings::payload);
            let payload = transport.as_ref().unwrap_or(asked).payload();
            let cut = Settings { mtu: Some(Bytes(payload.into())), ..asked.clone() };
            let profile = Profile::new(&cut, self.stage.builder.registry, network);
            profiles.push(Arc::new(profile.map_err(Problem::new)?));
            meetings
                .push(Meeting { peers: ranks().map(|it| it.addresses.clone()).collect(), payload });
            transports.push(transport);
        }
        self.require(self.ranks.clone(), &Order::Connect(meetings))?;

        Ok(Performance {
            recorder: Recorder::new(self.experiment),
            ideal: IdealTimes::new(topology.clone(), Routes::compute(topology, &[]), profiles),
            transports,
            modes: listeners.into_iter().flat_map(|it: Listening| it.modes).collect(),
            ending: Ending::Done,
            problems: Vec::new(),
            ended_at: Duration::ZERO,
            conclusions: Vec::new(),
            loads: Vec::new(),
        })
    }

    /// Hosts share no clock, so each is told the start on its own. Of several readings, the one
    /// with the shortest round trip is taken to have been made half way.
    fn start(&mut self) -> Result<Instant, Problem> {
        let mut clocks = Vec::new();
        for rank in self.ranks.clone() {
            let mut readings = Vec::new();
            for _ in 0..CLOCK_READINGS {
                let asked = Instant::now();
                if let [Answer::Time(theirs)] = self.require(rank..rank + 1, &Order::TellTime)?[..]
                {
                    let round_trip = asked.elapsed();
                    readings.push((round_trip, asked + round_trip / 2, theirs));
                }
            }
            clocks.extend(readings.into_iter().min());
        }
        let start = Instant::now() + LEAD + LEAD_PER_RANK * self.ranks.end;
        for (rank, (_, ours, theirs)) in (0..).zip(clocks) {
            self.crew.tell(rank..rank + 1, &Order::Start(theirs + (start - ours)));
        }
        (self.stage.on_start)(start);
        Ok(start)
    }

    fn follow(&mut self, performance: &mut Performance) -> Ending {
        let scenario = &self.experiment.scenario;
        let all_bytes = scenario.bytes().max(1);
        let (mut last_activity, mut still_since, mut was_idle) = (0, Instant::now(), false);
        loop {
            self.crew.relay(BETWEEN_REPORTS + BETWEEN_REPORTS_PER_RANK * self.ranks.end);
            let (mut reports, mut any_is_interrupted) = (Vec::new(), false);
            for (_, answer) in self.ask(self.ranks.clone(), &Order::Report) {
                if let Answer::Progress { mut ranks, is_interrupted } = answer {
                    ranks.iter_mut().for_each(|progress| performance.take(progress));
                    reports.append(&mut ranks);
                    any_is_interrupted |= is_interrupted;
                }
            }
            reports.retain(|it| !scenario.jobs[usize::from(it.job)].is_background);
            let any = |holds: fn(&Progress) -> bool| reports.iter().any(holds);
            let sum = |count: fn(&Progress) -> u64| reports.iter().map(count).sum::<u64>();
            let verdict = (self.stage.observe)(
                sum(|it| it.verified_bytes).min(all_bytes) as f64 / all_bytes as f64,
            );
            let is_whole = self.crew.check().is_ok();
            if is_whole && !any(|it| !it.is_done) {
                return Ending::Done;
            } else if verdict.is_break() || any_is_interrupted {
                return Ending::Interrupted;
            }

            // Workers answer at different moments, so it takes two rounds to see that none can move.
            let activity = sum(|it| it.activity);
            let is_still = activity == last_activity && !any(|it| it.has_timers);
            let is_idle = is_still && !any(|it| it.is_sending);
            if !is_still {
                still_since = Instant::now();
            }
            // A send either moves or fails within the peer timeout, unless it waits for its receive.
            if !is_whole || is_idle && was_idle || still_since.elapsed() > self.peer_timeout * 2 {
                return Ending::Stuck;
            }
            (last_activity, was_idle) = (activity, is_idle);
        }
    }

    fn ask(&mut self, ranks: Range<Rank>, order: &Order) -> Vec<(Rank, Answer)> {
        self.crew.ask(ranks, order, PATIENCE + self.peer_timeout)
    }

    /// The answers of all `ranks`, or why one has none.
    fn require(&mut self, ranks: Range<Rank>, order: &Order) -> Result<Vec<Answer>, Problem> {
        let answers = self.ask(ranks, order);
        self.crew.check()?;
        let check = |(rank, answer)| match answer {
            Answer::Failed(cause) => Err(Problem::new(format!("rank {rank}: {cause}"))),
            answer => Ok(answer),
        };
        answers.into_iter().map(check).collect()
    }
}

impl Performance {
    fn take(&mut self, progress: &mut Progress) {
        progress.finished.iter_mut().for_each(|flow| self.ideal.fill_in(flow));
        self.recorder.count(&std::mem::take(&mut progress.finished));
        self.problems.extend(progress.problems.drain(..).map(|it| (Some(progress.job), it)));
        self.ended_at = self.ended_at.max(progress.worked_at);
    }
}
