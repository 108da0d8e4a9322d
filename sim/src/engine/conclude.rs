//! Gathers the outcome of a run, and checks that no packet went missing.

use spraynet_transport::units::Duration;

use super::Simulation;
use crate::host::Host;
use crate::outcome::link_index;
use crate::switch::{Switch, deadlock};
use crate::{Ending, JobId, JobTotals, LinkTotals, Outcome, Time};

impl Simulation {
    pub(super) fn conclude(mut self, mut ending: Ending, mut problem: Option<String>) -> Outcome {
        let ended_at =
            if ending == Ending::Interrupted { self.now } else { self.journal.progress_at };
        let links = self.link_totals(ended_at);
        let totals = |job| {
            let (ranks, latest) = self.journal.done[usize::from(job)];
            let is_done = ranks == self.world.job(job).schedule.ranks();
            let ended_at = is_done.then_some(Duration::from_picos(latest));
            JobTotals { fates: Some(self.post.fates.of(job)), ended_at, ..JobTotals::default() }
        };
        let mut jobs: Vec<_> = (0..self.world.jobs.len() as JobId).map(totals).collect();
        let (mut unfinished, mut waits) = (Vec::new(), Vec::new());
        for host in &self.hosts {
            host.counters().for_each(|(job, counters)| jobs[usize::from(job)].counters += counters);
            host.conclude(&self.world, &mut unfinished, &mut waits);
        }
        unfinished.iter_mut().for_each(|flow| self.ideal.fill_in(flow));
        if ending == Ending::Stuck {
            self.journal.problems.append(&mut waits);
            if let Some(deadlock) = deadlock(&self.switches, &self.world.topology) {
                // The timeouts and waits only follow from it.
                self.journal.problems.clear();
                problem = Some(deadlock);
            }
        }
        let of_jobs = self.journal.problems.drain(..).map(|(job, problem)| (Some(job), problem));
        let mut problems: Vec<_> =
            problem.map(|it| (None, it)).into_iter().chain(of_jobs).collect();

        let drops = links.iter().map(|link| link.drops).sum();
        let waiting: usize = self.switches.iter().map(Switch::waiting_frames).sum();
        let in_flight = (self.post.frames() + waiting) as u64;
        let (sent, delivered) = (self.journal.sent_packets, self.journal.delivered_packets);
        if sent != delivered + drops + in_flight {
            ending = Ending::Stuck;
            problems.insert(0, (None, format!(
                "a bug in the simulator: {sent} packets were sent, but {delivered} were delivered, \
                 {drops} dropped and {in_flight} are in flight"
            )));
        }

        let (series, watched) =
            self.sampler.finish(self.now, ended_at, &mut self.hosts, &mut self.switches);
        let traces = self.hosts.iter_mut().flat_map(Host::traces).collect();
        Outcome {
            ending,
            problems,
            ended_at: Duration::from_picos(ended_at),
            unfinished,
            jobs,
            drops,
            trims: links.iter().map(|link| link.trims).sum(),
            marks: links.iter().map(|link| link.marks).sum(),
            links,
            inside: self.hosts.iter().map(|host| host.inside_bytes().to_vec()).collect(),
            series,
            watched,
            traces,
            call_times: self.hosts.iter().flat_map(|host| host.call_times()).collect(),
        }
    }

    fn link_totals(&self, ended_at: Time) -> Vec<LinkTotals> {
        let topology = &self.world.topology;
        let mut links = vec![LinkTotals::default(); 2 * topology.links().len()];
        for (node, nic) in (0..).zip(self.hosts.iter().flat_map(|host| &host.nics)) {
            let totals = &mut links[link_index(&topology.ports(node)[0])];
            (totals.bytes, totals.drops) = (nic.wire.bytes_by(self.now), nic.wire.drops());
            totals.paused = nic.wire.paused(ended_at);
        }
        for (node, switch) in (topology.hosts()..).zip(&self.switches) {
            for (number, (port, output)) in
                topology.ports(node).iter().zip(&switch.ports).enumerate()
            {
                let (tally, capped) = (output.tally, switch.cap_tally(number));
                let inwards = &mut links[link_index(port) ^ 1];
                inwards.drops += tally.turned_away;
                inwards.marks += capped.marks;
                inwards.trims += capped.trims;
                let outwards = &mut links[link_index(port)];
                *outwards = LinkTotals {
                    bytes: output.wire.bytes_by(self.now),
                    drops: outwards.drops + tally.overflows + output.wire.drops(),
                    marks: tally.marks,
                    trims: tally.trims,
                    peak_queue: output.peak(),
                    paused: output.wire.paused(ended_at),
                };
            }
        }
        links
    }
}
