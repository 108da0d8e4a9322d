//! A recording that is being written.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use spraynet_transport::units::{Bytes, Instant};

use super::file::{BLOCK, block};
use super::steps::{Decision, Input};
use super::{Header, Owner, Settings};
use crate::Error;

/// More than any one step and the mark of the cap take together.
const RESERVE: u64 = 2048;

pub(crate) struct Tape {
    /// `None` once it has stopped.
    file: Option<File>,
    path: PathBuf,
    owner: Owner,
    limit: Bytes,
    written: u64,
    /// Whether the file has more than its header.
    has_steps: bool,
    /// Steps that are not written yet.
    steps: Vec<u8>,
    /// Of the last step.
    time: Instant,
}

impl Tape {
    /// `None` if this process is not among those that record.
    pub(crate) fn open(
        settings: &Settings,
        owner: &Owner,
        header: &Header,
    ) -> Result<Option<Self>, Error> {
        let name = match (owner.rank, &settings.ranks) {
            (Some(rank), Some(ranks)) if !ranks.contains(&rank) => return Ok(None),
            (Some(rank), _) => format!("rank{rank}"),
            (None, None) => format!("pid{}", std::process::id()),
            (None, Some(_)) => {
                let message = "this process has no rank; leave this key out";
                return Err(Error::setting("datapath.record.ranks", message));
            }
        };
        let opening = header.opening();
        let made = create(&settings.dir, &name)
            .and_then(|(mut file, path)| file.write_all(&opening).map(|()| (file, path)));
        let (file, path) = made.map_err(|error| {
            let message = format!("cannot record in `{}`: {error}", settings.dir.display());
            Error::setting("datapath.record.dir", message)
        })?;
        Ok(Some(Self {
            file: Some(file),
            path,
            owner: owner.clone(),
            limit: settings.limit,
            written: opening.len() as u64,
            has_steps: false,
            steps: Vec::new(),
            time: Instant::from_picos(header.began_picos),
        }))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.file.is_none()
    }

    /// Before the core has it, so that an input that makes a policy panic is the last in the file.
    pub(super) fn note_input(&mut self, now: Option<Instant>, input: &Input) {
        let now = now.unwrap_or(self.time);
        let elapsed = now.picos().wrapping_sub(std::mem::replace(&mut self.time, now).picos());
        self.append(&(elapsed, input));
    }

    pub(super) fn note_decision(&mut self, decision: &Decision) {
        self.append(decision);
        if self.written + self.steps.len() as u64 + RESERVE > self.limit.0 {
            self.note_input(None, &Input::Cap);
            self.flush();
            let limit = self.limit;
            self.stop(&format!("it has reached its cap of {limit}; raise `datapath.record.limit`"));
        } else if self.steps.len() >= BLOCK {
            self.flush();
        }
    }

    /// What the kernel has been given outlives the process.
    pub(super) fn flush(&mut self) {
        let Some(file) = self.file.as_mut().filter(|_| !self.steps.is_empty()) else { return };
        let block = block(&self.steps);
        self.steps.clear();
        self.has_steps = true;
        match file.write_all(&block) {
            Ok(()) => self.written += block.len() as u64,
            Err(error) => self.stop(&error.to_string()),
        }
    }

    fn append(&mut self, value: &impl Serialize) {
        let steps = std::mem::take(&mut self.steps);
        self.steps = postcard::to_extend(value, steps).expect("a vector has room");
    }

    /// The engine goes on without it.
    fn stop(&mut self, why: &str) {
        if self.file.take().is_some() {
            (self.owner.warn)(format!("the recording `{}` ends early: {why}", self.path.display()));
        }
    }
}

impl Drop for Tape {
    /// An engine that was only tried out, as the plugin's first is, leaves no file.
    fn drop(&mut self) {
        self.flush();
        if !self.has_steps {
            _ = fs::remove_file(&self.path);
        }
    }
}

/// Takes the first free number. Only its owner may read it, since it holds the listeners' keys.
fn create(dir: &Path, name: &str) -> io::Result<(File, PathBuf)> {
    fs::create_dir_all(dir)?;
    let mut number = 1;
    loop {
        let path = dir.join(format!("{name}-{number}.rec"));
        match OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            file => return Ok((file?, path)),
        }
    }
}
