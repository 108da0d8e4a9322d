//! The CSV file of a heat map: a row for each of its rows, and a column for each time bin.

use std::io::Write;

use spraynet_files::results::Table;

use crate::report::cases::Selection;

/// Most cells of all figures are in these, and need no quoting: they are quicker written directly.
pub(super) struct Binned {
    text: Vec<u8>,
    bins: usize,
}

impl Binned {
    /// `labels` are the first columns, with spaces between them. `None` if no data is wanted.
    pub(super) fn new(selection: &Selection, labels: &str, bins: usize) -> Option<Self> {
        selection.wants_data.then(|| {
            let numbers: Vec<_> = (0..bins).map(|bin| bin.to_string()).collect();
            let columns = labels.split(' ').chain(["bin_us"]).chain(numbers.iter().map(|it| &**it));
            Self { text: Table::new(columns).finish(), bins }
        })
    }

    /// The bins after `cells` stay empty.
    pub(super) fn row<T>(
        &mut self,
        labels: &[&str],
        bin_us: f64,
        cells: &[T],
        write: impl Fn(&mut Vec<u8>, &T),
    ) {
        // A header is quoted and guarded as any text is.
        self.text.extend(Table::new(labels.iter().copied()).finish());
        self.text.pop();
        write!(self.text, ",{bin_us}").expect("writing to memory cannot fail");
        for cell in cells.iter().take(self.bins) {
            self.text.push(b',');
            write(&mut self.text, cell);
        }
        self.text.resize(self.text.len() + self.bins.saturating_sub(cells.len()), b',');
        self.text.push(b'\n');
    }

    pub(super) fn finish(self) -> Vec<u8> {
        self.text
    }
}
