//! From `[output.trace]` to the connections that are traced.

use std::collections::BTreeSet;

use spraynet_files::config::Problem;
use spraynet_sim::{Job, Traced};
use spraynet_transport::TraceLimits;
use spraynet_transport::units::Duration;

use super::Draft;
use crate::config::{Ranks, Trace};

impl Draft<'_> {
    /// The first that match, by job and by sender.
    pub(super) fn choose_traced(&mut self, jobs: &mut [Job]) -> Result<(), Problem> {
        let Some(trace) = &self.config.output.trace else { return Ok(()) };
        let limits = self.trace_limits(trace)?;
        let names = self.config.workload.iter().map(|job| job.name.as_deref().unwrap_or_default());
        let names: Vec<_> = names.collect();
        if let Some(job) = trace.job.as_deref().filter(|job| !names.contains(job)) {
            return Err(self.tree.blame("output.trace.job", Problem::unknown("job", job, &names)));
        }
        let set =
            |ranks: &Option<Ranks>| ranks.as_ref().map(|it| BTreeSet::from_iter(it.0.0.clone()));
        let (srcs, dsts) = (set(&trace.src), set(&trace.dst));
        let has =
            |set: &Option<BTreeSet<u32>>, rank| set.as_ref().is_none_or(|it| it.contains(&rank));

        // One more than fit shows that the cap was reached.
        let mut found = Vec::new();
        for (index, (job, name)) in jobs.iter().zip(&names).enumerate() {
            let ranks = 0..job.schedule.ranks();
            let is_named = trace.job.as_deref().is_none_or(|it| it == *name);
            let may_match = is_named && ranks.clone().any(|rank| has(&dsts, rank));
            for src in ranks.filter(|&rank| may_match && has(&srcs, rank)) {
                let room = trace.connections + 1 - found.len();
                // Ranks of one host exchange no packets in the simulator.
                let host = |rank: u32| job.hosts[rank as usize];
                let is_wanted = |dst| has(&dsts, dst) && host(dst) != host(src);
                let connections = job.schedule.first_connections_to(src, room, is_wanted);
                found.extend(connections.into_iter().map(|(dst, channel)| {
                    let which = if channel > 0 { format!(" #{channel}") } else { String::new() };
                    let name = format!("{name} {src}->{dst}{which}");
                    (index, Traced { src, dst, channel, name, limits })
                }));
                if found.len() > trace.connections {
                    break;
                }
            }
        }
        let blame = |problem| self.tree.blame("output.trace", problem);
        if found.is_empty() {
            let problem = Problem::new("no connection between two hosts matches `output.trace`");
            return Err(blame(problem.cure("`src` and `dst` are ranks, as flows.csv has them")));
        } else if found.len() > trace.connections {
            found.pop();
            let cause = format!("only the first {} of the connections are traced", found.len());
            let cure = "choose them with `src`, `dst` or `job`, or raise output.trace.connections";
            self.warnings.push(blame(Problem::new(cause).cure(cure)));
        }
        found.into_iter().for_each(|(index, traced)| jobs[index].traced.push(traced));
        Ok(())
    }

    fn trace_limits(&self, trace: &Trace) -> Result<TraceLimits, Problem> {
        let Trace { from, until, connections, events, .. } = *trace;
        let until = until.unwrap_or(Duration::MAX);
        let (key, message) = if connections == 0 || events == 0 {
            let key = if events == 0 { "events" } else { "connections" };
            (key, "expected 1 or more; `trace = false` turns the trace off".to_owned())
        } else if connections.saturating_mul(events) > Trace::MOST_EVENTS {
            let most = Trace::MOST_EVENTS;
            let cause =
                format!("{connections} connections of {events} events are more than {most}");
            (if events == Trace::EVENTS { "connections" } else { "events" }, cause + "; lower one")
        } else if until <= from {
            ("until", format!("{until} is not after `from`, which is {from}"))
        } else {
            return Ok(TraceLimits { from, until, events });
        };
        Err(self.blame(&format!("output.trace.{key}"), &message))
    }
}
