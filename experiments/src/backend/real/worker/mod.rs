//! One process: it does what the conductor orders, for its rank of each job.

mod channel;
mod connections;
mod load;
mod pattern;
mod rank;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub(super) use connections::OPENED_AHEAD;
use connections::{Connections, LOOK_AROUND};
use load::Meter;
use rank::Process;
use spraynet_datapath::Error;
use spraynet_files::config::{Node, Problem, Source};
use spraynet_transport::Registry;

use super::messages::{Answer, Assignment, Order};
use super::{Role, cast};
use crate::experiment::Builder;
use crate::launch::Team;

/// Takes part in runs until it is dismissed. Fails if the conductor leaves without a word.
pub(crate) fn serve(
    mut team: Team,
    registry: &Registry,
    is_interrupted: &dyn Fn() -> bool,
) -> Result<(), Problem> {
    loop {
        match team.broadcast(None, Duration::MAX)? {
            Order::Prepare(assignment) => match prepare(&assignment, &team, registry) {
                Ok(processes) => take_part(processes, &mut team, is_interrupted)?,
                Err(problem) => team.send(0, &Answer::Failed(problem.cause().to_owned())),
            },
            Order::Dismiss => return Ok(()),
            _ => {}
        }
    }
}

/// Gives at least one.
fn prepare(
    assignment: &Assignment,
    team: &Team,
    registry: &Registry,
) -> Result<Vec<Process>, Problem> {
    let config = Node::parse(&Source::from_text("config.json", &assignment.config))?;
    let experiment = Builder::with_inputs(registry, &assignment.inputs).build(&config)?;
    let roles: Arc<[Role]> = cast(&experiment.scenario).into();
    let process = |&(job, rank)| {
        let connections = Connections::listen(&experiment, (job, rank), assignment, team, registry);
        Ok(Process::new(&experiment.scenario, (job, rank), roles.clone(), connections?))
    };
    let ranks = roles[team.rank as usize].ranks.iter();
    ranks.map(process).collect::<Result<_, Error>>().map_err(Problem::new)
}

fn take_part(
    mut processes: Vec<Process>,
    team: &mut Team,
    is_interrupted: &dyn Fn() -> bool,
) -> Result<(), Problem> {
    let (epoch, mut is_connecting, mut meter) = (Instant::now(), false, Meter::default());
    let _wakes = team.on_arrival(processes[0].connections.waker());
    let listening = processes.iter().map(|process| process.connections.listening());
    team.send(0, &Answer::Listening(listening.collect()));
    loop {
        for process in &mut processes {
            process.advance();
            process.take_signals().for_each(|signal| team.send(0, &Answer::Signal(signal)));
        }
        if is_connecting && let Some(answer) = poll_open(&mut processes) {
            is_connecting = false;
            team.send(0, &answer);
        }
        let Some((_, order)) = team.receive(Duration::ZERO) else {
            wait(&mut processes, team);
            continue;
        };
        let order = match order {
            Ok(order) => order,
            Err(problem) => {
                // The job has collapsed, and closing would wait for peers that are gone.
                std::mem::forget(processes);
                return Err(problem);
            }
        };
        let mut all = processes.iter_mut();
        match order {
            Order::Connect(meetings) => {
                all.try_for_each(|process| process.connect(&meetings))?;
                is_connecting = true;
            }
            Order::TellTime => team.send(0, &Answer::Time(epoch.elapsed())),
            Order::Start(at) => {
                all.for_each(|process| process.start(epoch + at));
                meter = Meter::read();
            }
            Order::Signal(signal) => all.for_each(|process| process.hear(signal)),
            Order::Report => {
                let ranks = all.map(Process::report).collect();
                team.send(0, &Answer::Progress { ranks, is_interrupted: is_interrupted() });
            }
            Order::Stop => {
                let ranks = all.map(Process::conclude).collect();
                team.send(0, &Answer::Conclusion { ranks, load: meter.load_since() });
            }
            Order::Release | Order::Prepare(_) | Order::Dismiss => return Ok(()),
        }
    }
}

/// Whether the connections that were opened so far work, once that is known.
fn poll_open(processes: &mut [Process]) -> Option<Answer> {
    for process in processes {
        if let Err(error) = process.connections.poll_open()? {
            return Some(Answer::Failed(error.to_string()));
        }
    }
    Some(Answer::Connected)
}

/// Until a process has something to do, or an order comes. Only the first process can say so, and
/// the others are looked at often.
fn wait(processes: &mut [Process], team: &mut Team) {
    let look_around = (processes.len() > 1).then_some(LOOK_AROUND);
    let timeout = processes.iter().filter_map(Process::time_to_next).chain(look_around).min();
    processes[0].connections.wait(timeout.unwrap_or(Duration::MAX), || team.has_mail());
}
