//! A test that any policy should pass. Call [`check`] from a test of your own.

mod fabric;
mod guards;
mod run;
mod trial;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use run::{Departure, Run};
use trial::Trial;

use crate::policy::{Definition, Signal};
use crate::units::{Duration, Instant};
use crate::{Kind, Profile};

/// Runs a policy, with its default parameters, in the real core over small pretend fabrics.
///
/// These lose, reorder, duplicate, mark and trim packets, and have dead paths, slow and fast links,
/// one path and many, bursts, real hosts' delays and a control per path. Each runs once more with a
/// clock that wraps. The verdict is the same every time, and says nothing of how well the policy
/// performs.
///
/// ```
/// use spraynet_transport::policy::{Context, Definition, LoadBalancer, NoParameters, PathId};
///
/// struct Anywhere;
///
/// impl LoadBalancer for Anywhere {
///     fn pick(&mut self, cx: &mut Context) -> PathId {
///         cx.random_path()
///     }
/// }
///
/// let definition = Definition::balancer("anywhere", "Any path", |_: &NoParameters, _| Anywhere);
/// spraynet_transport::conformance::check(definition);
/// ```
///
/// # Panics
/// With the fabric, the fault and its likely cure, if the policy panics, picks a path that does not
/// exist, stalls, floods the core with timers or grants, does not repeat under one seed, or acts
/// otherwise when the clock wraps.
#[track_caller]
pub fn check(definition: Definition) {
    let (kind, name) = (definition.description.kind, definition.description.name);
    let needs = |signal| definition.description.needs.contains(&signal);
    let registry = guards::registry_around(&definition);
    for mut trial in trial::all().filter(|trial| kind != Kind::Credit || !trial.per_path) {
        trial.marks |= needs(Signal::Ecn);
        trial.trims |= needs(Signal::Trimming);
        let profile = Profile::new(&trial.settings(kind, name), &registry, trial.network());
        let verdict = profile
            .map_err(|error| format!("its defaults are refused: {error}"))
            .and_then(|profile| judge(&trial, &Arc::new(profile)));
        if let Err(fault) = verdict {
            panic!("the {kind} `{name}` fails {trial}:\n{fault}");
        }
    }
}

fn judge(trial: &Trial, profile: &Arc<Profile>) -> Result<(), String> {
    const WRAP_CURE: &str = "Measure time with `now.since(then)`, never by `picos()`, and keep \
                             `None` for a time that has not come, not `Instant::default()`.";
    let epoch = Instant::from_picos(Duration::from_secs(1).picos());
    let plain = departures(trial, profile, epoch)?;
    let third = plain.last().map_or(0, |last| last.at.picos() / 3);
    let wrapped = departures(trial, profile, Instant::from_picos(third.wrapping_neg()));
    if wrapped.as_ref() == Ok(&plain) {
        return Ok(());
    }
    // Either the clock is the cause, or no two runs are alike.
    if let Some(at) = first_difference(&plain, &departures(trial, profile, epoch)?) {
        return Err(format!(
            "two runs with one seed differ from {at} on. Draw only from `cx.rng()`, read only \
             `cx.now()`, keep nothing in statics, and iterate over no `HashMap`."
        ));
    }
    let fault = wrapped.map_or_else(
        |fault| fault,
        |other| {
            format!(
                "it acts otherwise from {} on.",
                first_difference(&plain, &other).unwrap_or_default()
            )
        },
    );
    Err(format!("when the clock wraps at {}, {fault}\n{WRAP_CURE}", Duration::from_picos(third)))
}

/// All that the hosts send in one run, or what went wrong.
fn departures(
    trial: &Trial,
    profile: &Arc<Profile>,
    epoch: Instant,
) -> Result<Vec<Departure>, String> {
    let mut run = Run::new(trial, epoch);
    let ended = catch_unwind(AssertUnwindSafe(|| run.finish(profile))).unwrap_or_else(|panic| {
        if let Some(guards::Breach(fault)) = panic.downcast_ref() {
            return Err(fault.clone());
        }
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(format!("it panicked: {text}"))
    });
    ended.map_err(|fault| format!("after {}, {fault}", run.now)).map(|()| run.departures)
}

fn first_difference(one: &[Departure], other: &[Departure]) -> Option<Duration> {
    let index =
        (0..one.len().max(other.len())).find(|&index| one.get(index) != other.get(index))?;
    [one, other].iter().filter_map(|run| Some(run.get(index)?.at)).min()
}
