//! The hosts' processes. Each is this program again, so that it has the same policies.

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitCode};

use spraynet_transport::Registry;

use super::namespace::Namespace;
use crate::backend::real::{Crew, Role, serve};
use crate::launch::Team;

pub(super) struct Hosts {
    pub(super) crew: Crew,
    _processes: Vec<Process>,
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

impl Hosts {
    pub(super) fn start(roles: &[Role], namespaces: &[Namespace]) -> io::Result<Self> {
        let (mut team, mut processes) = (team(0, roles.len() as u32), Vec::new());
        for (rank, &Role { nic, .. }) in (0..).zip(roles) {
            let (ours, theirs) = UnixStream::pair()?;
            // This name holds even if the file has been replaced since.
            let mut command = Command::new("/proc/self/exe");
            command.arg0("spraynet").args(["emulated-host", &rank.to_string()]);
            let child = namespaces[nic as usize].spawn(command.stdin(OwnedFd::from(theirs)))?;
            processes.push(Process(child));
            team.add(rank, ours.into())?;
        }
        Ok(Self { crew: Crew::new(team), _processes: processes })
    }
}

/// Takes its orders on standard input, and ends when that closes.
pub(crate) fn be_emulated_host(rank: u32, registry: &Registry) -> ExitCode {
    let mut team = team(rank, rank.saturating_add(1));
    let joined = io::stdin().as_fd().try_clone_to_owned().and_then(|it| team.add(0, it.into()));
    // Whoever could be told why has gone.
    match joined.is_ok() && serve(team, registry, &|| false).is_ok() {
        true => ExitCode::SUCCESS,
        false => ExitCode::FAILURE,
    }
}

/// Its streams are not the network's, so it needs no address.
fn team(rank: u32, size: u32) -> Team {
    Team::new(rank, size, Ipv4Addr::UNSPECIFIED.into())
}
