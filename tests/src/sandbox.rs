//! Running the binary as a user would, in a folder of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::atomic::{AtomicU32, Ordering};

use tempfile::TempDir;

use crate::{Results, binary};

/// A working directory that is removed when dropped.
#[derive(Debug)]
pub struct Sandbox {
    folder: TempDir,
    names_given: AtomicU32,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Sandbox {
    /// An empty one.
    pub fn new() -> Self {
        Self { folder: TempDir::new().expect("a temporary folder"), names_given: AtomicU32::new(0) }
    }

    /// The full path of something in it.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(relative)
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, relative: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().expect("a folder")).expect("a writable folder");
        fs::write(&path, contents).expect("a writable file");
        path
    }

    /// `spraynet` with these arguments, not yet started.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(binary());
        command.args(arguments).current_dir(self.folder.path());
        command
    }

    /// Runs `spraynet` to its end.
    pub fn spraynet(&self, arguments: &[&str]) -> Finished {
        self.command(arguments).output().expect("spraynet starts").into()
    }

    /// Runs `spraynet` with the words of `line`, which has no quotes.
    pub fn line(&self, line: &str) -> Finished {
        self.spraynet(&Vec::from_iter(line.split_whitespace()))
    }

    /// The result folder of that name.
    pub fn results(&self, relative: &str) -> Results {
        Results::at(self.path(relative))
    }

    /// Runs a config file or an example into a new folder, with a `--set` for each of `sets`.
    pub fn run(&self, config: &str, sets: &[&str]) -> (Finished, Results) {
        let out = self.new_name("out");
        let mut arguments = vec!["run", config, "--out", &out];
        arguments.extend(sets.iter().flat_map(|set| ["--set", set]));
        (self.spraynet(&arguments), Results::at(self.path(&out)))
    }

    /// As [`run`](Self::run), for the text of a config.
    pub fn run_text(&self, config: &str, sets: &[&str]) -> (Finished, Results) {
        let file = self.new_name("config") + ".toml";
        self.write(&file, config);
        self.run(&file, sets)
    }

    /// As [`run_text`](Self::run_text), for runs that must succeed.
    #[track_caller]
    pub fn simulate(&self, config: &str, sets: &[&str]) -> Results {
        let (finished, results) = self.run_text(config, sets);
        finished.exits(0);
        results
    }

    fn new_name(&self, stem: &str) -> String {
        format!("{stem}{}", self.names_given.fetch_add(1, Ordering::Relaxed))
    }
}

/// How a command ended.
#[derive(Debug)]
pub struct Finished {
    /// Its exit status, or `None` if a signal killed it.
    pub code: Option<i32>,
    /// What it printed.
    pub stdout: String,
    /// Its progress, warnings and errors.
    pub stderr: String,
}

impl From<Output> for Finished {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).expect("spraynet prints UTF-8");
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Finished {
    /// Asserts the exit status.
    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, Some(code), "\n{}{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that standard error has all of `parts`.
    #[track_caller]
    pub fn says(&self, parts: &[&str]) -> &Self {
        for part in parts {
            assert!(self.stderr.contains(part), "no `{part}` in:\n{}", self.stderr);
        }
        self
    }
}
