//! Who drives an engine, and when.
//!
//! A caller that polls or waits takes the driver's turns itself, because a hop between threads
//! would double the latency of small messages. The engine's own thread stands by meanwhile. It
//! takes over when callers stop, and, where there are cores to spare, while bulk data flows.

mod background;
mod spinner;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use nix::sys::eventfd::{EfdFlags, EventFd};
use spinner::Spinner;

use crate::Error;
use crate::clock::monotonic_nanos;
use crate::driver::{Driver, Order, Turn, lock};

/// A turn that moves this much is bulk work...
const BULK_BYTES: usize = 128 << 10;
/// ...and more of it is expected for this long.
const BULK_NANOS: u64 = 200_000;

/// In place of a time: a caller is in the middle of a turn, however long that takes.
const POLLING_NOW: u64 = u64::MAX;

/// How an engine uses the CPU.
#[derive(Clone, Debug)]
pub(crate) struct Habits {
    /// How long a thread keeps looking for work before it sleeps.
    pub(crate) spin: Duration,
    /// Whether bulk work is left to the engine's thread even while callers poll.
    pub(crate) offload: bool,
    /// Where that thread should run.
    pub(crate) cpus: Option<Vec<usize>>,
    /// How long a dropped engine goes on delivering while nothing gets through.
    pub(crate) linger: Duration,
}

/// What the engine's thread is doing.
mod state {
    pub(super) const AWAKE: u8 = 0;
    /// Callers drive, and it will look again shortly.
    pub(super) const STANDING_BY: u8 = 1;
    /// Only a packet, its deadline or the bell wakes it.
    pub(super) const ASLEEP: u8 = 2;
}

struct Seat {
    /// `None` after a panic.
    driver: Option<Box<dyn Driver>>,
    /// Swapped with the queue of orders, so that neither is allocated again.
    orders: Vec<Order>,
}

struct Shared {
    habits: Habits,
    seat: Mutex<Seat>,
    /// Threads that must have the seat. Others leave it to them, since the lock is not fair.
    claims: AtomicU32,
    orders: Mutex<Vec<Order>>,
    has_orders: AtomicBool,
    polled_at: AtomicU64,
    bulk_until: AtomicU64,
    /// See [`Spinner`].
    is_crowded: AtomicBool,
    state: AtomicU8,
    bell: EventFd,
    stopping: AtomicBool,
    /// Counts the turns that had news, for callers that sleep.
    edition: AtomicU64,
    sleepers: AtomicU32,
    news: (Mutex<()>, Condvar),
}

/// An engine's driver and thread. Dropping it finishes the closes and joins the thread.
pub(crate) struct Runner {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

impl Runner {
    pub(crate) fn start(driver: Box<dyn Driver>, habits: Habits) -> Result<Self, Error> {
        let bell = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)
            .map_err(|error| Error::system("make an eventfd", error))?;
        let shared = Arc::new(Shared {
            habits,
            seat: Mutex::new(Seat { driver: Some(driver), orders: Vec::new() }),
            claims: 0.into(),
            orders: Mutex::default(),
            has_orders: false.into(),
            polled_at: 0.into(),
            bulk_until: 0.into(),
            is_crowded: false.into(),
            state: state::AWAKE.into(),
            bell,
            stopping: false.into(),
            edition: 0.into(),
            sleepers: 0.into(),
            news: Default::default(),
        });
        let theirs = shared.clone();
        let thread = thread::Builder::new()
            .name("spraynet".to_owned())
            .spawn(move || background::run(&theirs))
            .map_err(|error| Error::system("start the engine's thread", error))?;
        Ok(Self { shared, thread: Some(thread) })
    }

    /// Passes on an order, and carries it out at once unless another thread is driving.
    pub(crate) fn submit(&self, order: Order) {
        let shared = &self.shared;
        lock(&shared.orders).push(order);
        shared.has_orders.store(true, SeqCst);
        if !shared.leaves_bulk_work() {
            shared.polled_at.store(POLLING_NOW, Relaxed);
            shared.try_drive(|driver| driver.push());
            shared.polled_at.store(monotonic_nanos(), Relaxed);
        }
        shared.rouse(state::ASLEEP);
    }

    /// Takes one turn, unless another thread is driving.
    pub(crate) fn poll(&self) {
        if !self.shared.leaves_bulk_work() {
            self.shared.take_turn();
        }
    }

    /// Carries out all orders so far and then calls `act`. `None` if the engine has stopped.
    pub(crate) fn with_driver<T>(&self, act: impl FnOnce(&mut dyn Driver) -> T) -> Option<T> {
        let (shared, mut result) = (&self.shared, None);
        shared.claims.fetch_add(1, Relaxed);
        let mut seat = lock(&shared.seat);
        shared.claims.fetch_sub(1, Relaxed);
        let turn = shared.drive(&mut seat, |driver| {
            result = Some(act(driver));
            driver.push()
        });
        if turn.worked {
            shared.rouse(state::ASLEEP);
        }
        result
    }

    /// Drives the engine until `check` gives something, and sleeps while nothing happens.
    pub(crate) fn wait<T>(
        &self,
        timeout: Duration,
        mut check: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        let shared = &self.shared;
        let mut edition = shared.edition.load(SeqCst);
        if let Some(found) = check() {
            return Some(found);
        }
        let began = monotonic_nanos();
        let end = began.saturating_add(timeout.as_nanos().try_into().unwrap_or(u64::MAX));
        let mut spinner = Spinner::new(began);
        loop {
            let (turn, now) = shared.take_turn();
            if turn.worked {
                spinner = Spinner::new(now);
            } else if spinner.idle_for(now) < shared.habits.spin {
                spinner.pause(now, &shared.is_crowded);
            } else if now < end {
                shared.sleep(edition, Duration::from_nanos(end - now));
                spinner = Spinner::new(monotonic_nanos());
            }
            edition = shared.edition.load(SeqCst);
            let found = check();
            if found.is_some() || now >= end {
                return found;
            }
        }
    }

    /// Wakes the callers that sleep.
    pub(crate) fn announce(&self) {
        self.shared.announce();
    }

    /// Waits without a limit.
    pub(crate) fn wait_for<T>(&self, mut check: impl FnMut() -> Option<T>) -> T {
        loop {
            if let Some(found) = self.wait(Duration::MAX, &mut check) {
                return found;
            }
        }
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.shared.stopping.store(true, SeqCst);
        self.shared.ring();
        // The thread itself gets here if a buffer that it frees holds the last handle.
        if let Some(thread) = self.thread.take_if(|it| it.thread().id() != thread::current().id()) {
            let _ = thread.join();
        }
    }
}

impl Shared {
    /// Whether callers are to leave the driving to the engine's thread, which is then made to.
    fn leaves_bulk_work(&self) -> bool {
        let is_bulk = self.habits.offload && monotonic_nanos() < self.bulk_until.load(Relaxed);
        if is_bulk && monotonic_nanos().saturating_sub(self.polled_at.load(Relaxed)) < BULK_NANOS {
            self.hand_over();
        }
        is_bulk
    }

    fn hand_over(&self) {
        self.polled_at.store(0, SeqCst);
        self.rouse(state::STANDING_BY);
    }

    /// A caller's turn, and when it ended.
    fn take_turn(&self) -> (Turn, u64) {
        self.polled_at.store(POLLING_NOW, Relaxed);
        let turn = self.try_drive(|driver| driver.turn());
        let now = monotonic_nanos();
        self.polled_at.store(now, Relaxed);
        if turn.worked {
            // The deadline that it sleeps for may be out of date.
            self.rouse(state::ASLEEP);
        }
        (turn, now)
    }

    fn try_drive(&self, act: impl FnOnce(&mut dyn Driver) -> Turn) -> Turn {
        let seat = (self.claims.load(Relaxed) == 0).then(|| self.seat.try_lock().ok()).flatten();
        seat.map_or_else(Turn::default, |mut seat| self.drive(&mut seat, act))
    }

    fn drive(&self, seat: &mut Seat, act: impl FnOnce(&mut dyn Driver) -> Turn) -> Turn {
        let has_orders = self.has_orders.load(SeqCst);
        if has_orders {
            self.has_orders.store(false, SeqCst);
            std::mem::swap(&mut *lock(&self.orders), &mut seat.orders);
        }
        let Seat { driver, orders } = seat;
        let attempt = driver.as_deref_mut().and_then(|driver| {
            let work = AssertUnwindSafe(|| {
                orders.drain(..).for_each(|order| driver.apply(order));
                act(driver)
            });
            catch_unwind(work).ok()
        });
        let mut turn = attempt.unwrap_or_else(|| {
            // Every promise that is dropped here ends its request with an error.
            orders.clear();
            Turn { news: driver.take().is_some() || has_orders, ..Turn::default() }
        });
        turn.worked |= has_orders;
        if turn.bytes >= BULK_BYTES && self.habits.offload {
            self.bulk_until.store(monotonic_nanos() + BULK_NANOS, Relaxed);
        }
        if turn.news {
            self.announce();
        }
        turn
    }

    fn announce(&self) {
        self.edition.fetch_add(1, SeqCst);
        if self.sleepers.load(SeqCst) > 0 {
            let _guard = lock(&self.news.0);
            self.news.1.notify_all();
        }
    }

    /// Leaves the engine to its thread until there is news after `edition`.
    fn sleep(&self, edition: u64, timeout: Duration) {
        self.hand_over();
        self.sleepers.fetch_add(1, SeqCst);
        let is_stale = |_: &mut ()| self.edition.load(SeqCst) == edition;
        let woken = self.news.1.wait_timeout_while(lock(&self.news.0), timeout, is_stale);
        drop(woken.unwrap_or_else(PoisonError::into_inner));
        self.sleepers.fetch_sub(1, SeqCst);
    }

    /// Wakes the engine's thread if it is in the state `from`.
    fn rouse(&self, from: u8) {
        if self.state.load(SeqCst) == from && self.state.swap(state::AWAKE, SeqCst) != state::AWAKE
        {
            self.ring();
        }
    }

    fn ring(&self) {
        // It fails only if it has been rung 2^64 times.
        let _ = self.bell.write(1);
    }
}
