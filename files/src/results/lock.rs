//! Keeps processes that write to one folder out of each other's way.

use std::fs::File;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{Flock, FlockArg};

use super::FolderError;
use super::folder::at;

/// It stays for good: a process may have opened it, and be about to lock it.
pub(super) const LOCK: &str = ".lock";

/// How a process takes a folder.
#[derive(Clone, Copy, Debug)]
pub enum Access {
    /// For itself, or not at all if another has it.
    Alone,
    /// For itself, once the others have left.
    AfterOthers,
    /// With others that write different runs, once nobody has it alone.
    Shared,
}

/// Held until it is dropped or the process ends, however that happens.
pub(super) type Lock = Option<Flock<File>>;

pub(super) fn lock(root: &Path, access: Access) -> Result<Lock, FolderError> {
    let path = root.join(LOCK);
    // NFS wants a file to be open for reading to share it, and for writing to have it alone.
    let file = File::options().read(true).append(true).create(true).open(&path);
    let kind = match access {
        Access::Alone => FlockArg::LockExclusiveNonblock,
        Access::AfterOthers => FlockArg::LockExclusive,
        Access::Shared => FlockArg::LockShared,
    };
    match Flock::lock(file.map_err(at(&path))?, kind) {
        Ok(lock) => Ok(Some(lock)),
        Err((_, Errno::EWOULDBLOCK)) => Err(FolderError::InUse(root.to_owned())),
        // Some cluster file systems are mounted without locks.
        Err((_, Errno::ENOSYS | Errno::ENOLCK | Errno::EOPNOTSUPP)) => Ok(None),
        Err((_, errno)) => Err(at(&path)(errno.into())),
    }
}
