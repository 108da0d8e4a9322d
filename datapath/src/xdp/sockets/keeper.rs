//! The thread that keeps an engine's share of the queues bound as other engines come and go.
//!
//! Binding and closing a socket take milliseconds, so they happen here. The engine owns the queues
//! that it uses, and looks at the desk between the two only when told that it has changed.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::signal::SigSet;
use spraynet_ebpf::{Filter, Hook};

use super::program::{PATIENCE, Program, RETRY};
use super::queue::Queue;
use super::seats::Seats;
use super::{Device, Mode, refusals};
use crate::Error;
use crate::driver::lock;

/// What the thread is to do.
pub(super) struct Duty {
    pub(super) device: Device,
    pub(super) seats: Seats,
    pub(super) program: Arc<Program>,
    pub(super) filter: Filter,
    pub(super) ring: u32,
    /// The first queue settles `Auto`.
    pub(super) mode: Mode,
}

struct Shared {
    desk: Mutex<Desk>,
    has_changed: AtomicBool,
    stopping: AtomicBool,
    engine_bell: EventFd,
    keeper_bell: EventFd,
    /// The engine's bell and all its queues.
    arrivals: Epoll,
}

#[derive(Default)]
struct Desk {
    share: Vec<u32>,
    /// On their way to the engine if they are in the share, and else on their way back.
    queues: Vec<Queue>,
}

/// The engine's end. Dropping it ends the thread and gives up the seats.
pub(super) struct Keeper {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
    ready: mpsc::Receiver<Result<Mode, Error>>,
}

impl Keeper {
    pub(super) fn start(duty: Duty) -> io::Result<Self> {
        let bell = || EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK);
        let shared = Arc::new(Shared {
            desk: Mutex::default(),
            has_changed: false.into(),
            stopping: false.into(),
            engine_bell: bell()?,
            keeper_bell: bell()?,
            arrivals: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?,
        });
        shared.watch(&shared.engine_bell)?;
        let (theirs, (report, ready)) = (shared.clone(), mpsc::channel());
        let thread = thread::Builder::new().name("spraynet-xdp".to_owned());
        let thread = Some(thread.spawn(move || duty.run(&theirs, report))?);
        Ok(Self { shared, thread, ready })
    }

    /// Waits until the first share is bound, and returns the mode that runs.
    pub(super) fn wait_ready(&self) -> Result<Mode, Error> {
        self.ready.recv().unwrap_or(Err(Error::Stopped))
    }

    /// Readable when a packet has arrived, or [`has_changed`](Self::has_changed).
    pub(super) fn descriptor(&self) -> RawFd {
        self.shared.arrivals.0.as_raw_fd()
    }

    /// Takes `queues` out of [`descriptor`](Self::descriptor).
    pub(super) fn stop_watching(&self, queues: &[Queue]) {
        queues.iter().for_each(|queue| _ = self.shared.arrivals.delete(queue));
    }

    /// Puts them back, and returns whether the kernel took them all.
    pub(super) fn watch(&self, queues: &[Queue]) -> bool {
        queues.iter().all(|queue| matches!(self.shared.watch(queue), Ok(()) | Err(Errno::EEXIST)))
    }

    #[inline]
    pub(super) fn has_changed(&self) -> bool {
        self.shared.has_changed.load(SeqCst)
    }

    /// Brings `queues` up to date, showing `leaving` each that is taken away.
    pub(super) fn exchange(&self, queues: &mut Vec<Queue>, leaving: impl FnMut(&Queue)) {
        let Shared { desk, has_changed, engine_bell, keeper_bell, .. } = &*self.shared;
        let desk = &mut *lock(desk);
        has_changed.store(false, SeqCst);
        let _ = engine_bell.read();
        queues.iter().filter(|queue| !desk.share.contains(&queue.number)).for_each(leaving);
        queues.append(&mut desk.queues);
        desk.queues.extend(queues.extract_if(.., |queue| !desk.share.contains(&queue.number)));
        ring(keeper_bell);
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.shared.stopping.store(true, SeqCst);
        ring(&self.shared.keeper_bell);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn ring(bell: &EventFd) {
    bell.write(1).expect("an eventfd counts to 2^64");
}

impl Duty {
    fn run(mut self, shared: &Shared, report: mpsc::Sender<Result<Mode, Error>>) {
        // The application's signals are for its own threads.
        let _ = SigSet::all().thread_block();
        let (mut report, mut bound) = (Some(report), BTreeSet::new());
        let mut stuck_since = None;
        while !shared.stopping.load(SeqCst) {
            self.seats.attend(&self.program);
            let step = self.step(shared, &mut bound);
            let stuck_for = stuck_since.get_or_insert_with(Instant::now).elapsed();
            let (outcome, pause) = match step {
                Ok(true) => (Some(Ok(self.mode)), None),
                Ok(false) => (None, Some(Duration::ZERO)),
                // The kernel frees a queue and its memory a moment after the last owner closed it.
                Err((_, ref error)) if stuck_for < PATIENCE && is_transient(error) => {
                    (None, Some(RETRY.max(stuck_for / 4)))
                }
                // A running engine does without the queue, whose packets then count as strays.
                Err((queue, error)) => {
                    let error = refusals::socket(&self.device, self.mode, self.ring, queue, error);
                    (Some(Err(error)), Some(stuck_for.max(PATIENCE)))
                }
            };
            if pause.is_none_or(|pause| pause.is_zero()) {
                stuck_since = None;
            }
            if let Some(outcome) = outcome {
                let _ = report.take().map(|report| report.send(outcome));
            }
            let watched = self.seats.descriptors().chain([shared.keeper_bell.as_fd()]);
            let mut watched: Vec<_> =
                watched.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
            let _ = ppoll(&mut watched, pause.map(Into::into), None);
            let _ = shared.keeper_bell.read();
        }
        // Before the seats go, so that whoever takes one finds its queue free.
        for queue in lock(&shared.desk).queues.drain(..) {
            let _ = self.program.steering.release(queue.number);
        }
    }

    /// Closes what is no longer ours and binds one more queue. Returns whether all were bound.
    fn step(
        &mut self,
        shared: &Shared,
        bound: &mut BTreeSet<u32>,
    ) -> Result<bool, (u32, io::Error)> {
        let share = self.seats.share();
        let mut desk = lock(&shared.desk);
        let lost: Vec<_> = desk.queues.extract_if(.., |it| !share.contains(&it.number)).collect();
        if desk.share != share {
            desk.share.clone_from(&share);
            shared.announce();
        }
        drop(desk);
        for queue in lost {
            // Closing would not do it while a forked process has the socket too.
            let _ = shared.arrivals.delete(&queue);
            let _ = self.program.steering.release(queue.number);
            bound.remove(&queue.number);
        }

        let mut result = Ok(true);
        for number in share.into_iter().filter(|number| !bound.contains(number)) {
            match self.bind(shared, number) {
                Ok(queue) => {
                    bound.insert(number);
                    let mut desk = lock(&shared.desk);
                    desk.queues.push(queue);
                    shared.announce();
                    return Ok(false);
                }
                Err(error) => result = Err((number, error)),
            }
        }
        result
    }

    fn bind(&mut self, shared: &Shared, number: u32) -> io::Result<Queue> {
        if self.program.hook == Hook::Generic {
            self.mode = Mode::Generic;
        }
        let queue = Queue::open(&self.device, number, self.ring, self.mode)?;
        if self.mode == Mode::Auto {
            self.mode = if queue.zero_copy { Mode::ZeroCopy } else { Mode::Copy };
        }
        let steered = self.program.steering.steer(number, self.filter, queue.as_fd().as_raw_fd());
        steered.map_err(io::Error::other)?;
        shared.watch(&queue)?;
        Ok(queue)
    }
}

impl Shared {
    fn watch(&self, source: impl AsFd) -> nix::Result<()> {
        self.arrivals.add(source, EpollEvent::new(EpollFlags::EPOLLIN, 0))
    }

    /// To be called with the desk locked.
    fn announce(&self) {
        self.has_changed.store(true, SeqCst);
        ring(&self.engine_bell);
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EBUSY | libc::ENOBUFS))
}
