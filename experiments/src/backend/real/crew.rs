//! The conductor's side of the streams to the workers.

use std::ops::Range;
use std::time::{Duration, Instant};

use spraynet_files::config::Problem;
use spraynet_traces::Rank;

use super::messages::{Answer, Order};
use crate::launch::{Team, name_ranks};

/// The workers, one for each rank of the team. They are dismissed when this is dropped.
pub(in crate::backend) struct Crew {
    team: Team,
    /// The workers that have left or fallen silent, and which it was.
    lost: Vec<(Vec<Rank>, Problem)>,
}

impl Crew {
    /// `team` has a stream for every rank, also for rank 0.
    pub(in crate::backend) fn new(team: Team) -> Self {
        Self { team, lost: Vec::new() }
    }

    /// Fails once a worker has been lost.
    pub(super) fn check(&self) -> Result<(), Problem> {
        self.lost.first().map_or(Ok(()), |(_, problem)| Err(problem.clone()))
    }

    pub(super) fn tell(&self, ranks: Range<Rank>, order: &Order) {
        ranks.filter(|&rank| !self.is_lost(rank)).for_each(|rank| self.team.send(rank, order));
    }

    /// The answers by rank, without those of workers that are lost.
    pub(super) fn ask(
        &mut self,
        ranks: Range<Rank>,
        order: &Order,
        patience: Duration,
    ) -> Vec<(Rank, Answer)> {
        self.tell(ranks.clone(), order);
        let deadline = Instant::now() + patience;
        let mut awaited: Vec<_> = ranks.filter(|&rank| !self.is_lost(rank)).collect();
        let mut answers = Vec::new();
        while !awaited.is_empty() {
            let Some((rank, answer)) = self.listen(deadline) else {
                let cause = format!("{} did not answer within {patience:?}", name_ranks(&awaited));
                self.lost.push((awaited, Problem::new(cause)));
                break;
            };
            if let Ok(position) = awaited.binary_search(&rank) {
                awaited.remove(position);
                answers.extend(answer.map(|answer| (rank, answer)));
            }
        }
        answers.sort_by_key(|&(rank, _)| rank);
        answers
    }

    /// Passes signals on for this long.
    pub(super) fn relay(&mut self, time: Duration) {
        let deadline = Instant::now() + time;
        while self.listen(deadline).is_some() {}
    }

    /// The next answer, which is `None` if its worker has left. Signals are passed on meanwhile.
    fn listen(&mut self, deadline: Instant) -> Option<(Rank, Option<Answer>)> {
        loop {
            match self.team.receive(deadline.saturating_duration_since(Instant::now()))? {
                (_, Ok(Answer::Signal(it))) => {
                    self.tell(it.worker..it.worker + 1, &Order::Signal(it))
                }
                (rank, Ok(answer)) => return Some((rank, Some(answer))),
                (rank, Err(problem)) => {
                    self.lost.push((vec![rank], problem));
                    return Some((rank, None));
                }
            }
        }
    }

    fn is_lost(&self, rank: Rank) -> bool {
        self.lost.iter().any(|(ranks, _)| ranks.contains(&rank))
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.tell(0..self.team.size, &Order::Dismiss);
    }
}
