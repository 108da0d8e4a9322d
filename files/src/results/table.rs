//! A CSV file, cell by cell.
//!
//! A small run has 50,000 cells, nearly all numbers. Through `csv::Writer` and `format!` they took a
//! third as long as its simulation.

use std::fmt::Display;
use std::io::Write;

use spraynet_transport::units::Duration;

/// Below this, a product of two floats is off by far less than `NEAR_TIE`.
const EXACT_ENOUGH: f64 = 1e12;
const NEAR_TIE: f64 = 1e-3;

/// A CSV file in the making.
pub struct Table {
    /// Each cell is followed by a comma, and the last comma of a row becomes its end.
    text: Vec<u8>,
    cells: usize,
    columns: Option<usize>,
}

/// How many rows follow the header in one of these files.
pub(super) fn rows(text: &[u8]) -> usize {
    // Counting in bytes, a chunk at a time, lets the compiler use vectors.
    let ends = |chunk: &[u8]| chunk.iter().map(|&byte| u8::from(byte == b'\n')).sum::<u8>();
    let lines = |text: &[u8]| text.chunks(128).map(|chunk| usize::from(ends(chunk))).sum::<usize>();
    match text.contains(&b'"') {
        true => text.split(|&byte| byte == b'"').step_by(2).map(lines).sum::<usize>() - 1,
        false => lines(text) - 1,
    }
}

impl Table {
    /// With its header.
    pub fn new<'a>(columns: impl Iterator<Item = &'a str>) -> Self {
        let mut table = Self { text: Vec::with_capacity(4096), cells: 0, columns: None };
        columns.fold(&mut table, Self::text).end_row();
        table
    }

    /// A leading apostrophe keeps a spreadsheet from taking users' text for a formula.
    pub fn text(&mut self, text: &str) -> &mut Self {
        let could_be_formula = text.trim_start().starts_with(['=', '+', '-', '@'])
            && !text.parse::<f64>().is_ok_and(f64::is_finite);
        let guard = if could_be_formula { "'" } else { "" };
        if text.bytes().any(|byte| matches!(byte, b',' | b'"' | b'\r' | b'\n')) {
            return self.plain(format_args!("\"{guard}{}\"", text.replace('"', "\"\"")));
        }
        self.text.extend_from_slice(guard.as_bytes());
        self.text.extend_from_slice(text.as_bytes());
        self.end_cell()
    }

    /// A cell for each.
    pub fn counts(&mut self, counts: impl IntoIterator<Item = impl itoa::Integer>) -> &mut Self {
        for count in counts {
            self.digits(count);
            self.end_cell();
        }
        self
    }

    pub(super) fn counts_or_blanks<const N: usize>(
        &mut self,
        counts: Option<[u64; N]>,
    ) -> &mut Self {
        (0..N).fold(self, |table, index| table.optional(counts.map(|counts| counts[index])))
    }

    pub(super) fn optional(&mut self, count: Option<u64>) -> &mut Self {
        if count.is_some() { self.counts(count) } else { self.end_cell() }
    }

    pub(super) fn micros(&mut self, time: Option<Duration>) -> &mut Self {
        self.decimal(time.map(Duration::as_micros), 3)
    }

    /// As `format!` rounds it. An empty cell for `None`.
    pub fn decimal(&mut self, value: Option<f64>, decimals: usize) -> &mut Self {
        let Some(value) = value else { return self.end_cell() };
        let one = 10_u64.pow(decimals as u32);
        let scaled = value * one as f64;
        let past_half = scaled - (scaled as u64) as f64 - 0.5;
        let is_plain = value.is_sign_positive() && scaled < EXACT_ENOUGH && decimals > 0;
        if !is_plain || past_half.abs() < NEAR_TIE {
            return self.plain(format_args!("{value:.decimals$}"));
        }
        let rounded = scaled as u64 + u64::from(past_half > 0.0);
        self.digits(rounded / one);
        // A leading 1 keeps the zeros, and holds the place of the point.
        let point = self.text.len();
        self.digits(one + rounded % one);
        self.text[point] = b'.';
        self.end_cell()
    }

    /// With as many decimals as it takes to read it back.
    pub fn number(&mut self, value: f64) -> &mut Self {
        let whole = value as u64;
        match value < EXACT_ENOUGH && (whole as f64).to_bits() == value.to_bits() {
            true => self.counts([whole]),
            false => self.plain(value),
        }
    }

    /// For what needs no quotes.
    pub fn plain(&mut self, value: impl Display) -> &mut Self {
        write!(self.text, "{value}").expect("memory can be written to");
        self.end_cell()
    }

    /// # Panics
    /// If the row is not as long as the header.
    pub fn end_row(&mut self) {
        let cells = std::mem::take(&mut self.cells);
        assert_eq!(cells, *self.columns.get_or_insert(cells), "a row has a cell for each column");
        self.text.pop();
        self.text.push(b'\n');
    }

    /// The file.
    pub fn finish(self) -> Vec<u8> {
        self.text
    }

    #[inline]
    fn digits(&mut self, number: impl itoa::Integer) {
        match itoa::Buffer::new().format(number).as_bytes() {
            &[digit] => self.text.push(digit),
            digits => self.text.extend_from_slice(digits),
        }
    }

    #[inline]
    fn end_cell(&mut self) -> &mut Self {
        self.text.push(b',');
        self.cells += 1;
        self
    }
}

#[cfg(test)]
mod tests {
    use spraynet_transport::Rng;

    use super::*;

    #[test]
    fn numbers_are_spelt_as_format_would() {
        let mut rng = Rng::new(1);
        let random = (0..20_000).map(|n| (rng.next_u64() >> (n % 64)) as f64 / 1e6);
        let edges = [0.0, -0.0, -1.5, 0.0005, 0.0625, 0.9995, 0.99999, 7.0, 1e15, 1e300, f64::NAN];
        for value in random.chain(edges) {
            let mut table = Table::new(["a", "b", "c"].into_iter());
            table.decimal(Some(value), 3).decimal(Some(value), 6).number(value).end_row();
            let expected = format!("a,b,c\n{value:.3},{value:.6},{value}\n");
            assert_eq!(String::from_utf8(table.finish()).unwrap(), expected);
        }
    }

    #[test]
    fn any_text_is_read_back_as_one_cell() {
        let cells = ["a,b", "\"", "two\nlines", "\r", "", "a'; b", "<script>"];
        let mut table = Table::new(cells.into_iter());
        cells.into_iter().fold(&mut table, Table::text).end_row();
        let text = table.finish();
        assert_eq!(rows(&text), 1);
        let row = csv::Reader::from_reader(&text[..]).records().next().unwrap().unwrap();
        assert_eq!(row, cells[..]);
    }
}
