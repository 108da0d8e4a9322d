//! Starts runs on the current pool as threads and memory allow.
//!
//! No thread of the pool ever waits here. One that ends a run starts those that then fit, or returns
//! to the pool, where it can help a simulation that is still going.

use std::collections::VecDeque;
use std::sync::Mutex;

use rayon::Scope;

use super::{Budget, Task};

/// A run that may start, and how many threads it may use.
type Start = (Task, usize);

struct Queue {
    budget: Budget,
    most_at_once: usize,
    waiting: VecDeque<Task>,
    running: usize,
    memory_in_use: u64,
}

/// Calls `perform` for each task, with its share of the threads.
pub(super) fn run_all(
    tasks: &[Task],
    budget: Budget,
    most_at_once: usize,
    perform: impl Fn(Task, usize) + Sync,
) {
    let mut queue = Queue::new(tasks, budget, most_at_once);
    let first = queue.admit();
    let queue = Mutex::new(queue);
    rayon::in_place_scope(|scope| spawn_all(scope, first, &queue, &perform));
}

fn spawn_all<'a>(
    scope: &Scope<'a>,
    starts: impl IntoIterator<Item = Start>,
    queue: &'a Mutex<Queue>,
    perform: &'a (impl Fn(Task, usize) + Sync),
) {
    for start in starts {
        scope.spawn(move |scope| {
            // The thread keeps one for itself. Left in the pool, a whole run could be taken up by a
            // thread that is in the middle of another.
            let mut next = Some(start);
            while let Some((task, threads)) = next {
                perform(task, threads);
                let mut starts = queue.lock().expect("the queue does not panic").after(task);
                next = starts.pop();
                spawn_all(scope, starts, queue, perform);
            }
        });
    }
}

impl Queue {
    fn new(tasks: &[Task], budget: Budget, most_at_once: usize) -> Self {
        let (waiting, most_at_once) =
            (tasks.iter().copied().collect(), most_at_once.min(budget.threads));
        Self { budget, most_at_once, waiting, running: 0, memory_in_use: 0 }
    }

    fn after(&mut self, ended: Task) -> Vec<Start> {
        self.running -= 1;
        self.memory_in_use -= ended.memory;
        self.admit()
    }

    /// In the sweep's order, but small runs pass one that must wait for memory.
    fn admit(&mut self) -> Vec<Start> {
        let mut starts = Vec::new();
        while self.running < self.most_at_once {
            let free = self.budget.memory.saturating_sub(self.memory_in_use);
            let fits =
                self.waiting.iter().position(|task| task.memory <= free || self.running == 0);
            let left = self.running + self.waiting.len();
            let Some(task) = fits.and_then(|place| self.waiting.remove(place)) else { break };
            let fit_together = (self.budget.memory / task.memory.max(1)).max(1);
            starts.push((task, (self.budget.threads / left.min(fit_together as usize)).max(1)));
            self.running += 1;
            self.memory_in_use += task.memory;
        }
        starts
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

    use rayon::iter::{IntoParallelIterator, ParallelIterator};

    use super::*;

    const BUDGET: Budget = Budget { threads: 4, memory: 100 };

    fn tasks(memories: &[u64]) -> Vec<Task> {
        memories.iter().enumerate().map(|(index, &memory)| Task { index, memory }).collect()
    }

    fn first(memories: &[u64]) -> Vec<(usize, usize)> {
        let starts = Queue::new(&tasks(memories), BUDGET, usize::MAX).admit();
        starts.into_iter().map(|(task, threads)| (task.index, threads)).collect()
    }

    #[test]
    fn few_or_large_runs_get_more_threads_and_small_ones_pass() {
        assert_eq!(first(&[1]), [(0, 4)]);
        assert_eq!(first(&[1, 1]), [(0, 2), (1, 2)]);
        assert_eq!(first(&[1; 9]), [(0, 1), (1, 1), (2, 1), (3, 1)]);
        assert_eq!(first(&[40; 9]), [(0, 2), (1, 2)]);
        assert_eq!(first(&[70, 70, 30, 30]), [(0, 4), (2, 1)]);
    }

    #[test]
    fn all_run_within_the_budget_while_they_share_the_pool() {
        let tasks = tasks(&[60, 10, 100, 45, 45, 30, 1].repeat(30));
        let (in_use, done) = (AtomicU64::new(0), AtomicU64::new(0));
        let pool = rayon::ThreadPoolBuilder::new().num_threads(BUDGET.threads).build().unwrap();
        pool.install(|| {
            run_all(&tasks, BUDGET, usize::MAX, |task, _| {
                assert!(in_use.fetch_add(task.memory, Relaxed) + task.memory <= BUDGET.memory);
                (0..8).into_par_iter().for_each(|_| std::thread::yield_now());
                in_use.fetch_sub(task.memory, Relaxed);
                done.fetch_add(1, Relaxed);
            });
        });
        assert_eq!(done.into_inner(), 210);
    }
}
