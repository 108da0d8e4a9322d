//! Reads back from the result folder what the figures need and the digests lack.

use std::borrow::Cow;
use std::collections::HashSet;

use rayon::iter::{IntoParallelRefIterator, ParallelIterator};
use spraynet_files::config::Problem;
use spraynet_files::results::{FolderError, ResultFolder};

use super::Digest;
use super::cases::Selection;
use super::figures::SPECIAL;

/// `runs`, where none that is drawn is brief. With `all`, every one is drawn.
pub(super) fn drawn<'a>(
    folder: &ResultFolder,
    runs: &'a [Digest],
    all: bool,
) -> Result<Cow<'a, [Digest]>, FolderError> {
    if !runs.iter().any(|run| run.is_brief) {
        return Ok(runs.into());
    }
    let selection = Selection::of(runs);
    let special = SPECIAL.map(|has| selection.having(has).runs);
    let cases: Vec<_> = special.iter().flatten().chain(&selection.runs).collect();
    let shown: HashSet<_> = cases.iter().map(|case| &case.digest.summary.run).collect();
    let repeats: HashSet<_> =
        cases.iter().flat_map(|it| &it.seeds).map(|it| &it.summary.run).collect();
    let complete = |run: &Digest| {
        let summary = &run.summary;
        let is_shown = all || shown.contains(&summary.run) || summary.process.is_some();
        let is_averaged = summary.is_open_loop() && repeats.contains(&summary.run);
        let is_wanted = run.is_brief && (is_shown || is_averaged);
        let Some(stored) = is_wanted.then(|| folder.stored_run(&summary.run)).flatten() else {
            return Ok(run.clone());
        };
        let digest = match is_shown {
            true => stored.read().map(|record| Digest::of(&record)),
            false => stored.read_slowdowns().map(|slowdowns| Digest { slowdowns, ..run.clone() }),
        };
        let unreadable =
            |it: Problem| FolderError::Unreadable(stored.path().to_owned(), it.cause().to_owned());
        Ok(Digest { summary: summary.clone(), ..digest.map_err(unreadable)? })
    };
    runs.par_iter().map(complete).collect::<Result<Vec<_>, _>>().map(Cow::Owned)
}
