//! From a `[workload]` that is a collective or a stream to its schedule.

use spraynet_files::config::Problem;
use spraynet_traces::Schedule;
use spraynet_traces::collectives::{
    Algorithm, CollectiveError, Communicator, Kind, Layout, Request, Stream,
};

use super::Draft;

/// As `ucx_perftest` has by default.
const DEFAULT_WINDOW: u32 = 32;
/// How many windows a stream sends, so that its start and end weigh little.
const DEFAULT_WINDOWS: u32 = 8;
const LEAST_DEFAULT_MESSAGES: u32 = 100;

impl Draft<'_> {
    /// `room` is how many ranks the job's hosts have.
    pub(super) fn collective(
        &mut self,
        kind: Kind,
        room: u32,
        seed: u64,
    ) -> Result<Schedule, Problem> {
        let ranks = *self.job.ranks.get_or_insert(room);
        self.fit_ranks(ranks, room, "ranks")?;
        let layout = self.layout(ranks);
        let mut request = Request { seed, ..Request::new(kind, self.size()) };
        let job = &mut self.job;
        match kind {
            Kind::AllToAll => request.skew = *job.skew.get_or_insert(0.0),
            Kind::Broadcast | Kind::Reduce | Kind::Gather | Kind::Scatter => {
                request.root = *job.root.get_or_insert(0);
            }
            _ => {}
        }
        // With a GPU, NCCL chooses for each size, and jobs.csv says what.
        if kind == Kind::AllReduce
            && (job.ring.is_some() || job.graph.is_some() || layout.server.is_none())
        {
            job.algorithm.get_or_insert(Algorithm::Ring);
        }
        (request.algorithm, request.protocol, request.channels) =
            (job.algorithm, job.protocol, job.channels);
        self.check_algorithm(&layout)?;
        let call = match self.follow_table(&mut request, &layout)? {
            Some(schedule) => Ok(schedule),
            None => Communicator::world(&layout, self.job.ring.as_deref())
                .and_then(|communicator| Ok(communicator.plan(&request)?.schedule())),
        };
        let all = match self.job.repetitions {
            Some(count) => call.and_then(|call| call.repeated(count)),
            None => call,
        };
        all.map_err(|error| self.refuse(&error))
    }

    pub(super) fn stream(&mut self, room: u32) -> Result<Schedule, Problem> {
        let size = self.size();
        let Ok(pair) = self.job.pair.get_or_insert(vec![0, room - 1])[..].try_into() else {
            return Err(self.blame("workload.pair", &"list two ranks: the sender and the receiver"));
        };
        let window = *self.job.window.get_or_insert(DEFAULT_WINDOW);
        let enough = window.saturating_mul(DEFAULT_WINDOWS).max(LEAST_DEFAULT_MESSAGES);
        let messages = *self.job.messages.get_or_insert(enough);
        let stream = Stream { ranks: room, pair, size, messages, window };
        let schedule = stream.schedule().map_err(|error| self.refuse(&error))?;
        let [from, to] = pair.map(|rank| rank / self.ranks_per_host());
        let (hosts, used) = (room / self.ranks_per_host(), 1 + u32::from(from != to));
        if hosts > used {
            let cause =
                format!("the stream uses {used} of its {hosts} hosts: the others stay idle");
            self.warnings.push(self.tree.blame("workload.kind", Problem::new(cause)));
        }
        Ok(schedule)
    }

    pub(super) fn layout(&self, ranks: u32) -> Layout {
        Layout { ranks, server: self.layout_server() }
    }

    /// Refuses more `ranks` than there is `room` for, and warns of fewer. `key` asks for them.
    pub(super) fn fit_ranks(&mut self, ranks: u32, room: u32, key: &str) -> Result<(), Problem> {
        let key = format!("workload.{key}");
        let (owner, its_key) = match self.tree.child("workload").and_then(|it| it.child("hosts")) {
            Some(_) => ("`workload.hosts`", "workload.hosts"),
            None => ("the fabric", "fabric.hosts"),
        };
        let per_host = self.ranks_per_host();
        let (hosts, needed) = (room / per_host, ranks.div_ceil(per_host));
        let noun = if ranks == 1 { "rank" } else { "ranks" };
        let cause = format!(
            "the job has {ranks} {noun}, and {owner} has room for {room} ({per_host} per host)"
        );
        if ranks > room {
            let cure = format!("give `{its_key}` {needed} hosts, or use fewer ranks");
            return Err(self.tree.blame(&key, Problem::new(cause).cure(cure)));
        }
        let idle = match (hosts - needed, room - ranks) {
            (_, 0) => return Ok(()),
            (0, 1) => "1 of the last host's GPUs stays idle".to_owned(),
            (0, ranks) => format!("{ranks} of the last host's GPUs stay idle"),
            (1, _) => "1 host stays idle".to_owned(),
            (hosts, _) => format!("{hosts} hosts stay idle"),
        };
        self.warnings.push(self.tree.blame(&key, Problem::new(format!("{cause}: {idle}"))));
        Ok(())
    }

    pub(super) fn check_algorithm(&mut self, layout: &Layout) -> Result<(), Problem> {
        let Some(algorithm) =
            self.job.algorithm.filter(|it| ![Algorithm::Ring, Algorithm::Auto].contains(it))
        else {
            return Ok(());
        };
        if self.job.ring.is_some() {
            let cause = format!("`ring` has no effect with algorithm = \"{}\"", algorithm.name());
            let cure = "remove it; the order of `hosts` places the ranks";
            return Err(self.tree.blame("workload.ring", Problem::new(cause).cure(cure)));
        }
        let (ranks, per_host) = (layout.ranks, self.ranks_per_host());
        let fits_every_host = |row| per_host.is_multiple_of(row) && ranks.is_multiple_of(row);
        let has_levels = ranks > per_host && (2..=per_host).any(fits_every_host);
        if algorithm == Algorithm::Hierarchical && !has_levels {
            let cause = "a hierarchical all-reduce has only one level here, and so is a ring";
            let problem =
                Problem::new(cause).cure("give it several full hosts with several ranks each");
            self.warnings.push(self.tree.blame("workload.algorithm", problem));
        }
        Ok(())
    }

    pub(super) fn refuse(&self, error: &CollectiveError) -> Problem {
        let problem = self.blame(&format!("workload.{}", error.key), error);
        match error.key {
            "ring" => problem.cure("for fewer ranks, set `workload.hosts` or `workload.ranks`"),
            _ => problem,
        }
    }
}
