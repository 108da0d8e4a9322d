//! From another tool's trace or algorithm to a schedule.

use std::sync::Arc;

use spraynet_files::config::{Problem, Source};
use spraynet_traces::chakra::parse_chakra;
use spraynet_traces::goal::parse_goal;
use spraynet_traces::msccl::{Algorithm, parse_algorithm};
use spraynet_traces::simai::{Workload, parse_workload};
use spraynet_traces::{ParseError, Schedule, Trace};
use spraynet_transport::units::Bytes;

use super::Draft;
use super::inputs::{Format, Input, in_file, warnings_of};

const DEFAULT_ALGORITHM_SIZE: u64 = 2 << 20;

/// A file that is read and checked, and can still be laid out on any hosts.
pub(crate) struct Imported {
    pub(crate) content: Content,
    pub(crate) warnings: Vec<Problem>,
    source: Arc<Source>,
}

pub(crate) enum Content {
    Trace(Trace),
    Layers(Workload),
    Algorithm(Algorithm),
}

impl Imported {
    pub(crate) fn read(source: &Arc<Source>, format: Format) -> Result<Self, Problem> {
        let (content, warnings) = parse(source.text(), format).map_err(|it| in_file(source, it))?;
        Ok(Self { content, warnings: warnings_of(source, &warnings), source: source.clone() })
    }

    /// `None` if it leaves that to the user.
    pub(crate) fn ranks(&self) -> Option<u32> {
        match &self.content {
            Content::Trace(trace) => Some(trace.ranks()),
            Content::Layers(workload) => workload.ranks,
            Content::Algorithm(algorithm) => Some(algorithm.header.ranks),
        }
    }
}

fn parse(text: &str, format: Format) -> Result<(Content, Vec<String>), ParseError> {
    Ok(match format {
        Format::SimAi => {
            let workload = parse_workload(text)?;
            let warnings = workload.warnings.clone();
            (Content::Layers(workload), warnings)
        }
        Format::Msccl => {
            let algorithm = parse_algorithm(text)?;
            let warnings = algorithm.verify()?;
            (Content::Algorithm(algorithm), warnings)
        }
        _ => {
            let trace = if format == Format::Goal { parse_goal(text) } else { parse_chakra(text) }?;
            let warnings = trace.warnings.clone();
            (Content::Trace(trace), warnings)
        }
    })
}

impl Draft<'_> {
    pub(super) fn import(&mut self, input: &Input) -> Result<Arc<Imported>, Problem> {
        let read = || Imported::read(&input.source, input.format).map(Arc::new);
        let file = self.shared.imports.get(input.name.clone(), read)?;
        self.warnings.extend(file.warnings.iter().cloned());
        Ok(file)
    }

    /// `room` is how many ranks the job's hosts have.
    pub(super) fn imported(&mut self, file: &Imported, room: u32) -> Result<Schedule, Problem> {
        let ranks = match &file.content {
            Content::Layers(workload) => {
                let fewest = workload.fewest_ranks();
                let fitting = (room - room % fewest).max(fewest);
                *self.job.ranks.get_or_insert(workload.ranks.unwrap_or(fitting))
            }
            _ => file.ranks().expect("only SimAI leaves the ranks open"),
        };
        let is_own = self.tree.child("workload").is_some_and(|it| it.child("ranks").is_some());
        self.fit_ranks(ranks, room, if is_own { "ranks" } else { "file" }).map_err(|problem| {
            match file.content {
                Content::Layers(_) => problem.note("`workload.ranks` runs this file on fewer"),
                _ => problem.note(format!("`{}` is for {ranks} ranks", file.source.name())),
            }
        })?;
        let layout = self.layout(ranks);
        let schedule = match &file.content {
            Content::Trace(trace) => {
                trace.schedule(&layout, *self.job.scale.get_or_insert_default())
            }
            Content::Layers(workload) => {
                let layers = self.layers(workload.layers())?;
                workload.schedule(&layout, layers, *self.job.scale.get_or_insert_default())
            }
            Content::Algorithm(algorithm) => {
                let size = self.algorithm_size(algorithm)?;
                return algorithm.schedule(&layout, size).map_err(|error| self.refuse(&error));
            }
        };
        schedule.map_err(|error| in_file(&file.source, error))
    }

    fn layers(&mut self, all: u32) -> Result<u32, Problem> {
        match *self.job.layers.get_or_insert(all) {
            layers if (1..=all).contains(&layers) => Ok(layers),
            layers => {
                let problem = Problem::new(format!("`layers` is {layers}, and the file has {all}"));
                Err(self.tree.blame("workload.layers", problem.cure(format!("use 1 to {all}"))))
            }
        }
    }

    /// A whole number of bytes for each chunk.
    fn algorithm_size(&mut self, algorithm: &Algorithm) -> Result<u64, Problem> {
        let (chunks, served) = (u64::from(algorithm.header.chunks), &algorithm.header.sizes);
        let whole = |size: u64| size - size % chunks;
        let least = served.start().max(&1).next_multiple_of(chunks);
        let default = whole(DEFAULT_ALGORITHM_SIZE.min(*served.end())).max(least);
        let asked = self.job.size.map_or(default, |size| size.0);
        let about_size = |cause| self.tree.blame("workload.size", Problem::new(cause));
        let size = whole(asked);
        if size == 0 {
            return Err(about_size(format!(
                "{asked} bytes cannot be cut into the file's {chunks} chunks"
            )));
        }
        if size != asked {
            let cause =
                format!("{asked} bytes are rounded down to {size}, to make {chunks} equal chunks");
            self.warnings.push(about_size(cause));
        }
        if !served.contains(&size) {
            let side =
                if size < *served.start() { "below its minBytes" } else { "past its maxBytes" };
            self.warnings
                .push(about_size(format!("MSCCL would not use this file for sizes {side}")));
        }
        self.job.size = Some(Bytes(size));
        Ok(size)
    }
}
