//! From the times that ranks took for their calls to the rows and figures of a record.

use spraynet_files::results::{Call, CallTimes, Record};
use spraynet_sim::{RankTimes, Scenario};

pub(super) fn add(record: &mut Record, scenario: &Scenario, all: &[RankTimes]) {
    let mut all: Vec<_> = all.iter().collect();
    all.sort_by_key(|it| (it.job, it.rank));
    for ranks in all.chunk_by(|a, b| a.job == b.job) {
        let job = usize::from(ranks[0].job);
        for &&RankTimes { rank, ref times, .. } in ranks {
            let call = |(repetition, &time)| Call { job, rank, repetition, time };
            record.calls.extend((0..).zip(times).map(call));
        }
        // The calls that an unfinished job leaves out are its slowest.
        let schedule = &scenario.jobs[job].schedule;
        let is_whole = |it: &&&RankTimes| schedule.repeats() == Some(it.times.len() as u32);
        let times: Vec<_> = ranks.iter().filter(is_whole).map(|it| &it.times[..]).collect();
        if times.len() == schedule.ranks() as usize {
            record.summary.jobs[job].call_times = CallTimes::of(&times);
        }
    }
}
