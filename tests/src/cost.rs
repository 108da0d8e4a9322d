//! What a whole process costs, for the benchmarks.

use std::process::{Command, Stdio};
use std::time::Instant;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

const FLAG: &str = "--measure";

/// Of one program, from its start to its exit.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    /// In user space and in the kernel, over all threads.
    pub cpu_seconds: f64,
    /// By the clock on the wall.
    pub seconds: f64,
    /// Its peak resident size.
    pub megabytes: f64,
}

impl Cost {
    /// Runs `command` in its folder, with its standard output in the file `output` there.
    ///
    /// The kernel reports one peak of memory for all children, so each gets a parent of its own:
    /// this program again, whose `main` must begin with [`serve`](Self::serve).
    pub fn of(command: &Command) -> Self {
        let mut parent = Command::new(std::env::current_exe().expect("this program has a path"));
        parent.arg(FLAG).arg(command.get_program()).args(command.get_args());
        parent.current_dir(command.get_current_dir().expect("the command has a folder"));
        let output = parent.output().expect("this program starts");
        let [cpu_seconds, seconds, megabytes] = serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| panic!("{command:?}: {}", String::from_utf8_lossy(&output.stderr)));
        Self { cpu_seconds, seconds, megabytes }
    }

    /// If this process is such a parent, does that job and exits.
    pub fn serve() {
        let arguments: Vec<_> = std::env::args_os().skip(1).collect();
        let [flag, program, rest @ ..] = &arguments[..] else { return };
        if flag != FLAG {
            return;
        }
        let output = Stdio::from(std::fs::File::create("output").expect("the folder is writable"));
        let start = Instant::now();
        let status = Command::new(program).args(rest).stdout(output).status();
        let seconds = start.elapsed().as_secs_f64();
        assert!(status.expect("the program starts").success(), "the program failed");
        let usage = getrusage(UsageWho::RUSAGE_CHILDREN).expect("a valid request");
        let cpu_seconds = (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6;
        println!("[{cpu_seconds}, {seconds}, {}]", usage.max_rss() as f64 * 1024.0 / 1e6);
        std::process::exit(0);
    }

    /// The least of each figure.
    pub fn min(self, other: Self) -> Self {
        Self {
            cpu_seconds: self.cpu_seconds.min(other.cpu_seconds),
            seconds: self.seconds.min(other.seconds),
            megabytes: self.megabytes.min(other.megabytes),
        }
    }
}
