//! Starting ranks and reading their logs.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use spraynet_tests::{Namespace, Pair, Sandbox};

use crate::libraries::library;

pub(crate) const ABIS: [&str; 2] = ["v6", "v11"];
const PROGRAM: &str = env!("CARGO_BIN_EXE_mock-nccl");

/// How one rank is started. By default it has the shipped plugin, on loopback.
#[derive(Clone)]
pub(crate) struct Rank<'a> {
    library: PathBuf,
    variables: Vec<(&'a str, &'a str)>,
    config: Option<&'a str>,
    namespace: Option<&'a Namespace>,
    is_killed: bool,
}

/// What the plugin logged, and what the scenario noted.
pub(crate) struct Log(pub(crate) String);

struct Running {
    child: Child,
    sandbox: Sandbox,
    is_killed: bool,
}

impl<'a> Rank<'a> {
    pub(crate) fn new() -> Self {
        Self::of("nccl_net_spraynet")
    }

    pub(crate) fn of(name: &str) -> Self {
        Self::at(library(name))
    }

    pub(crate) fn at(library: PathBuf) -> Self {
        let variables = vec![("NCCL_SOCKET_IFNAME", "=lo")];
        Self { library, variables, config: None, namespace: None, is_killed: false }
    }

    pub(crate) fn with(mut self, variable: &'a str, value: &'a str) -> Self {
        self.variables.push((variable, value));
        self
    }

    pub(crate) fn faults(self, faults: &'a str) -> Self {
        self.with("SPRAYNET_TEST_FAULTS", faults)
    }

    /// Names this text as `job.toml`.
    pub(crate) fn config(self, text: &'a str) -> Self {
        Self { config: Some(text), ..self.with("SPRAYNET_CONFIG", "job.toml") }
    }

    pub(crate) fn expect_killed(self) -> Self {
        Self { is_killed: true, ..self }
    }

    /// A copy on each side of `pair`.
    pub(crate) fn across(&self, pair: &'a Pair) -> [Self; 2] {
        let inside = |side| Self { namespace: Some(side), ..self.clone() };
        pair.sides.each_ref().map(|side| inside(side).with("NCCL_SOCKET_IFNAME", Pair::INTERFACE))
    }

    /// The log of `init` and of the devices' properties.
    pub(crate) fn describe(&self, abi: &str) -> Log {
        self.start(abi, "describe", 0, Stdio::null()).finish()
    }

    /// Runs it against a copy of itself, under both interfaces.
    pub(crate) fn passes(&self, scenario: &str) -> [Log; 2] {
        ABIS.map(|abi| {
            let [first, _] = run([self, self], abi, scenario);
            first
        })
    }

    fn start(&self, abi: &str, scenario: &str, rank: usize, bootstrap: Stdio) -> Running {
        let sandbox = Sandbox::new();
        self.config.map(|text| sandbox.write("job.toml", text));
        let log = sandbox.write("log", "");
        let mut command =
            self.namespace.map_or_else(|| Command::new(PROGRAM), |it| it.command(PROGRAM));
        command.arg(&self.library).args([abi, scenario, &rank.to_string()]);
        command.env_clear().envs(std::env::var("PATH").map(|path| ("PATH", path)));
        command.env("MOCK_NCCL_LOG", log).envs(self.variables.iter().copied());
        command.current_dir(sandbox.path("")).stdin(bootstrap);
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Running { child, sandbox, is_killed: self.is_killed }
    }
}

pub(crate) fn run(ranks: [&Rank; 2], abi: &str, scenario: &str) -> [Log; 2] {
    let ends: [UnixStream; 2] = UnixStream::pair().unwrap().into();
    let ends = ends.into_iter().enumerate();
    let start =
        |(rank, end)| Rank::start(ranks[rank], abi, scenario, rank, OwnedFd::from(end).into());
    // Each is awaited on its own thread, so that both failures are shown.
    std::thread::scope(|scope| {
        let waits: Vec<_> = ends.map(start).map(|rank| scope.spawn(|| rank.finish())).collect();
        let mut logs = waits.into_iter().map(|wait| wait.join());
        [(); 2].map(|()| logs.next().unwrap().unwrap_or_else(|_| panic!("{scenario} under {abi}")))
    })
}

impl Running {
    fn finish(self) -> Log {
        let output = self.child.wait_with_output().unwrap();
        let log = std::fs::read_to_string(self.sandbox.path("log")).unwrap();
        let printed =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        let is_expected = match self.is_killed {
            true => output.status.signal() == Some(libc::SIGKILL),
            false => output.status.success(),
        };
        assert!(is_expected && printed.is_empty(), "{}\n{printed}\n{log}", output.status);
        Log(log)
    }
}

impl Log {
    #[track_caller]
    pub(crate) fn says(&self, parts: &[&str]) -> &Self {
        parts.iter().for_each(|part| assert!(self.0.contains(part), "no `{part}` in:\n{}", self.0));
        self
    }

    #[track_caller]
    pub(crate) fn has_no_warning(&self) -> &Self {
        assert!(!self.0.contains("WARN"), "{}", self.0);
        self
    }
}
