//! The figures in a result folder.

use std::path::Path;
use std::{fs, io};

use super::folder::{REPORT, at, write, write_figures};
use super::{FolderError, ResultFolder};

macro_rules! figure_files {
    ($($(#[$doc:meta])* $variant:ident = $stem:literal,)*) => {
        /// The pictures that a run, or the folder as a whole, can have.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum FigureFile {
            $($(#[$doc])* $variant,)*
        }

        impl FigureFile {
            /// Every one.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name of its files, without an extension.
            pub fn stem(self) -> &'static str {
                match self {
                    $(Self::$variant => $stem,)*
                }
            }

            /// The name of its SVG file.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => concat!($stem, ".svg"),)*
                }
            }
        }
    };
}

figure_files! {
    /// Simulated times beside real ones.
    Beside = "beside",
    /// Policies by workload.
    Comparison = "comparison",
    /// Goodput against loss or failed links.
    Goodput = "goodput",
    /// Results against each swept number.
    Sensitivity = "sensitivity",
    /// Bus bandwidth against size.
    Bandwidth = "bandwidth",
    /// Slowdown against flow size.
    Slowdowns = "slowdowns",
    /// The uplinks of one switch across a fault.
    Failure = "failure",
    /// Utilization of links over time.
    Utilization = "utilization",
    /// The queue of each uplink over time.
    UplinkQueues = "uplink_queues",
    /// The uplinks of one switch over time.
    Uplinks = "uplinks",
    /// The deepest queue over time.
    Queues = "queues",
    /// The distribution of completion times.
    Completion = "completion",
    /// How unevenly uplinks are loaded.
    Imbalance = "imbalance",
    /// Drops, resends and control packets.
    Packets = "packets",
    /// The rates of the watched connections over time.
    Rates = "rates",
    /// The fabric, coloured by load.
    Fabric = "fabric",
    /// All processes of real jobs over time.
    Processes = "processes",
    /// Bytes, round trips, marks and resends per path over time.
    PathSeries = "path_series",
    /// Bytes per path.
    Paths = "paths",
    /// Published values over time.
    Published = "published",
}

impl FigureFile {
    /// Of a figure beside the report. A run has only the first.
    pub const EXTENSIONS: [&str; 4] = ["svg", "csv", "pdf", "png"];

    /// Whether a file beside the report belongs to a figure.
    fn owns(name: &str) -> bool {
        let name = name.strip_prefix('.').and_then(|it| it.strip_suffix(".tmp")).unwrap_or(name);
        name.split_once('.').is_some_and(|(stem, extension)| {
            Self::EXTENSIONS.contains(&extension) && Self::ALL.iter().any(|it| it.stem() == stem)
        })
    }
}

impl ResultFolder {
    /// Removes the files of earlier figures, and writes the CSV files of the new ones, which come
    /// with their pictures. A picture that has not changed keeps its PDF and PNG files.
    pub fn replace_figure_data(
        &self,
        figures: &[(FigureFile, &str, &[u8])],
    ) -> Result<(), FolderError> {
        let unchanged = figures.iter().filter(|(file, svg, _)| {
            fs::read(self.path().join(file.name())).is_ok_and(|old| old == svg.as_bytes())
        });
        remove_figures(self.path(), &Vec::from_iter(unchanged.map(|it| it.0)))?;
        figures.iter().try_for_each(|&(file, _, csv)| self.write_figure_as(file, "csv", csv))
    }

    /// Writes a figure beside the report in another form: `csv`, `pdf` or `png`.
    pub fn write_figure_as(
        &self,
        file: FigureFile,
        extension: &str,
        contents: &[u8],
    ) -> Result<(), FolderError> {
        write(self.path(), &format!("{}.{extension}", file.stem()), contents)
    }

    /// Adds a page and its pictures to a run, unless that has no folder.
    pub fn write_run_report(
        &self,
        run: &str,
        html: &str,
        figures: &[(FigureFile, &str)],
    ) -> Result<(), FolderError> {
        let Some(stored) = self.stored_run(run) else { return Ok(()) };
        write_figures(stored.path(), figures)?;
        write(stored.path(), REPORT, html.as_bytes())
    }
}

/// Those beside the report in `root`, with any drafts that a killed process left.
pub(super) fn remove_figures(root: &Path, except: &[FigureFile]) -> Result<(), FolderError> {
    let is_kept = |name: &str| except.iter().any(|it| name.split('.').next() == Some(it.stem()));
    let entries = fs::read_dir(root).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    for entry in entries.map_err(at(root))? {
        if entry.file_name().to_str().is_some_and(|it| FigureFile::owns(it) && !is_kept(it)) {
            fs::remove_file(entry.path()).map_err(at(&entry.path()))?;
        }
    }
    Ok(())
}
