//! Faults, as a timeline for each link and for the routes. Each is a pure function of time, so a
//! node can follow it alone, and a link can flap for ever.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use spraynet_transport::units::{Duration, Rate};

use crate::topology::{LinkId, Routes, Topology};
use crate::{NEVER, Time};

/// How many sets of routes are kept for links that go down again.
const MAX_KNOWN_ROUTES: usize = 16;

/// Which way of a link is affected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Both ways.
    Both,
    /// Away from the hosts.
    Up,
    /// Towards the hosts.
    Down,
}

/// What happens to a link.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// It loses everything.
    Down {
        /// How long routing takes to notice, and again to see it back. `None` for never.
        reroute: Option<Duration>,
    },
    /// It runs at this rate.
    Rate(Rate),
    /// It loses each packet with this chance.
    Loss(f64),
}

/// How a fault comes and goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flap {
    /// From one outbreak to the next. Above zero.
    pub period: Duration,
    /// How long each lasts.
    pub length: Duration,
}

/// Something that happens to links for a time. Where faults overlap, all apply.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    /// Which links.
    pub links: Vec<LinkId>,
    /// Which way.
    pub direction: Direction,
    /// From when.
    pub at: Duration,
    /// Until when, or `None` for ever.
    pub until: Option<Duration>,
    /// `None` if it holds all that time.
    pub flap: Option<Flap>,
    /// What happens.
    pub effect: Effect,
}

/// The times at which a fault holds: the first `length` of each `period` in `start..end`.
#[derive(Clone, Copy)]
struct Spell {
    start: Time,
    end: Time,
    period: Time,
    length: Time,
}

impl Spell {
    /// Of `fault`, as seen `delay` later.
    fn of(fault: &Fault, delay: Duration) -> Self {
        Self {
            start: (fault.at + delay).picos(),
            end: fault.until.map_or(NEVER, |until| (until + delay).picos()),
            period: fault.flap.map_or(NEVER, |flap| flap.period.picos()),
            length: fault.flap.map_or(NEVER, |flap| flap.length.picos()),
        }
    }

    fn holds(&self, time: Time) -> bool {
        (self.start..self.end).contains(&time) && (time - self.start) % self.period < self.length
    }

    fn next_change(&self, time: Time) -> Time {
        if time < self.start {
            return self.start;
        } else if time >= self.end {
            return NEVER;
        }
        let phase = (time - self.start) % self.period;
        let step = if phase < self.length { self.length } else { self.period };
        (time - phase).saturating_add(step).min(self.end)
    }
}

/// The state of one way of a link for some time.
#[derive(Clone, Copy, Default)]
pub struct Condition {
    /// When it may next change, in picoseconds since the start of the run.
    pub until: Time,
    /// It loses everything.
    pub down: bool,
    /// In place of the link's own.
    pub rate: Option<Rate>,
    /// The chance that a packet is lost.
    pub loss: f64,
}

/// All that happens to one way of a link.
#[derive(Clone, Default)]
pub struct Timeline(Vec<(Spell, Effect)>);

impl Timeline {
    /// The condition at `time`, in picoseconds since the start of the run.
    pub fn at(&self, time: Time) -> Condition {
        let mut condition = Condition { until: NEVER, ..Condition::default() };
        for &(spell, effect) in &self.0 {
            condition.until = condition.until.min(spell.next_change(time));
            match effect {
                _ if !spell.holds(time) => {}
                Effect::Down { .. } => condition.down = true,
                Effect::Rate(rate) => {
                    condition.rate = Some(condition.rate.map_or(rate, |other| other.min(rate)))
                }
                Effect::Loss(loss) => condition.loss = either(condition.loss, loss),
            }
        }
        condition
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The least and the greatest rate that a link of this `own` rate ever has.
    pub(crate) fn rate_range(&self, own: Rate) -> (Rate, Rate) {
        self.0.iter().fold((own, own), |(least, most), (_, effect)| match *effect {
            Effect::Rate(rate) => (least.min(rate), most.max(rate)),
            _ => (least, most),
        })
    }
}

/// The timeline of each link and way (`true` for up) that has a fault.
pub fn timelines(faults: &[Fault]) -> BTreeMap<(LinkId, bool), Timeline> {
    let mut timelines: BTreeMap<_, Timeline> = BTreeMap::new();
    for fault in faults {
        let entry = (Spell::of(fault, Duration::ZERO), fault.effect);
        for (up, other_way) in [(true, Direction::Down), (false, Direction::Up)] {
            for &link in fault.links.iter().filter(|_| fault.direction != other_way) {
                timelines.entry((link, up)).or_default().0.push(entry);
            }
        }
    }
    timelines
}

/// The chance that at least one of two independent things happens.
pub fn either(first: f64, second: f64) -> f64 {
    first + second - first * second
}

/// The routes over time, as routing notices links going down and coming back.
pub struct Rerouting {
    topology: Arc<Topology>,
    noticed: Vec<(Spell, Vec<LinkId>)>,
    /// By which of `noticed` hold. It only saves work, so it cannot matter who asks first.
    known: Mutex<FxHashMap<Vec<bool>, Arc<Routes>>>,
}

impl Rerouting {
    /// Computes no routes yet.
    pub fn new(faults: &[Fault], topology: Arc<Topology>) -> Self {
        let noticed = faults.iter().filter_map(|fault| match fault.effect {
            Effect::Down { reroute: Some(delay) } => {
                Some((Spell::of(fault, delay), fault.links.clone()))
            }
            _ => None,
        });
        Self { topology, noticed: noticed.collect(), known: Mutex::default() }
    }

    /// Until this time, in picoseconds, the routes are those of the healthy fabric.
    pub fn first_change(&self) -> Time {
        self.noticed.iter().map(|(spell, _)| spell.start).min().unwrap_or(NEVER)
    }

    /// The routes at `time`, and when they may next change.
    pub fn at(&self, time: Time) -> (Arc<Routes>, Time) {
        let holding: Vec<bool> = self.noticed.iter().map(|(spell, _)| spell.holds(time)).collect();
        let mut known = self.known.lock().expect("computing routes does not panic");
        if known.len() == MAX_KNOWN_ROUTES && !known.contains_key(&holding) {
            known.clear();
        }
        let routes = known.entry(holding).or_insert_with(|| {
            let down = self.noticed.iter().filter(|(spell, _)| spell.holds(time));
            let excluded: Vec<LinkId> = down.flat_map(|(_, links)| links).copied().collect();
            Arc::new(Routes::compute(&self.topology, &excluded))
        });
        let changes = self.noticed.iter().map(|(spell, _)| spell.next_change(time));
        (routes.clone(), changes.min().unwrap_or(NEVER))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flapping_link_is_down_at_the_start_of_each_period_until_the_end() {
        let [at, until, period, length] = [100, 320, 100, 30].map(Duration::from_picos);
        let fault = Fault {
            links: vec![0],
            direction: Direction::Up,
            at,
            until: Some(until),
            flap: Some(Flap { period, length }),
            effect: Effect::Down { reroute: None },
        };
        let timeline = &timelines(&[fault])[&(0, true)];
        let next = |now: &Condition| (now.until != NEVER).then(|| timeline.at(now.until));
        let steps = std::iter::successors(Some(timeline.at(0)), next);
        let (downs, ends): (Vec<_>, Vec<_>) = steps.map(|it| (it.down, it.until)).unzip();
        assert_eq!(ends, [100, 130, 200, 230, 300, 320, NEVER]);
        assert_eq!(downs, [false, true, false, true, false, true, false]);
    }
}
