//! What the harness knows of its own process, and how it reaches its peer and the test.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::sync::OnceLock;
use std::{panic, thread};

/// Adds a line to the file that the test reads. Standard output and error must stay empty.
pub(crate) fn note(line: &str) {
    let path = std::env::var_os("MOCK_NCCL_LOG").unwrap();
    let mut file = File::options().append(true).create(true).open(path).unwrap();
    file.write_all(format!("{line}\n").as_bytes()).unwrap();
}

/// Standard input is a socket to the other rank, as NCCL's bootstrap is.
fn bootstrap() -> ManuallyDrop<File> {
    // SAFETY: it is open, and is never closed.
    ManuallyDrop::new(unsafe { File::from_raw_fd(0) })
}

/// Gives the peer these bytes, and waits for as many of its own.
pub(crate) fn swap<const N: usize>(mut bytes: [u8; N]) -> [u8; N] {
    bootstrap().write_all(&bytes).unwrap();
    bootstrap().read_exact(&mut bytes).expect("the peer has failed");
    bytes
}

pub(crate) fn meet() {
    swap([0]);
}

pub(crate) fn wait_for_peer_to_exit() {
    assert_eq!(bootstrap().read(&mut [0]).unwrap(), 0);
}

/// Runs `work` on a thread that ends afterwards, as NCCL's service and progress threads do.
pub(crate) fn on_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|why| panic::resume_unwind(why))
}

/// Tries until there is something. The alarm ends a wait that would last for ever.
pub(crate) fn until<T, E>(mut attempt: impl FnMut() -> Result<Option<T>, E>) -> Result<T, E> {
    loop {
        match attempt()? {
            Some(found) => return Ok(found),
            None => thread::yield_now(),
        }
    }
}

/// The open descriptors.
pub(crate) fn descriptors() -> usize {
    fs::read_dir("/proc/self/fd").unwrap().count()
}

/// The open sockets, each by a name that is never given again.
pub(crate) fn sockets() -> BTreeSet<String> {
    let entries = fs::read_dir("/proc/self/fd").unwrap().flatten();
    let names = entries.filter_map(|it| Some(fs::read_link(it.path()).ok()?.to_str()?.to_owned()));
    names.filter(|name| name.starts_with("socket:")).collect()
}

/// The threads that can still run. The kernel lists one for a moment after it was joined.
pub(crate) fn threads() -> usize {
    const EXITING: u64 = 4;
    let flags = |task: fs::DirEntry| {
        let stat = fs::read_to_string(task.path().join("stat")).ok()?;
        stat.rsplit(") ").next()?.split(' ').nth(6)?.parse::<u64>().ok()
    };
    let tasks = fs::read_dir("/proc/self/task").unwrap().flatten();
    tasks.filter_map(flags).filter(|flags| flags & EXITING == 0).count()
}

/// Fails if a signal's handler, or this thread's mask, differs from that at the first call.
pub(crate) fn check_signals() {
    static FIRST: OnceLock<Vec<(usize, i32, i32)>> = OnceLock::new();
    // SAFETY: these calls only read, into structs for which all zeros is valid.
    let read = |signal| unsafe {
        let (mut action, mut mask): (libc::sigaction, libc::sigset_t) = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut mask);
        (action.sa_sigaction, action.sa_flags, libc::sigismember(&mask, signal))
    };
    let now: Vec<_> = (1..=libc::SIGRTMAX()).map(read).collect();
    assert_eq!(FIRST.get_or_init(|| now.clone()), &now, "a signal's handling has changed");
}
