//! The output of Intel MPI Benchmarks.

use super::lines::{Line, lines, number};
use super::{Notes, Row, Run, plain_name};

/// The windows of Uniband and Biband have no column of time, but one of messages per second.
const RATE: &str = "Msg/sec";
const TIMES: [&str; 3] = ["t_avg[usec]", "t[usec]", "t_pure[usec]"];
const FAILURES: [&str; 3] = ["time-out", "out-of-mem", "int-overflow"];

pub(super) fn is_in(text: &str) -> bool {
    text.contains("Intel(R) MPI Benchmark")
        || text.contains("Intel (R) MPI Benchmark")
        || ["#repetitions", "Benchmarking"].iter().any(|mark| text.contains(mark))
            && lines(text).any(|line| line.has("#repetitions") || title(&line).is_some())
}

fn title<'a>(line: &Line<'a>) -> Option<&'a str> {
    match line.words[..] {
        ["#", "Benchmarking", name] => Some(name),
        _ => None,
    }
}

pub(super) fn read(text: &str, notes: &mut Notes) -> Vec<Run> {
    let (mut runs, mut run) = (Vec::new(), Run::default());
    let (mut header, mut open_section) = (None::<Line>, None);
    for line in lines(text) {
        if let Some(name) = title(&line) {
            let name = plain_name(name.strip_prefix("Multi-").unwrap_or(name));
            let is_ping_pong = name.starts_with("pingpong");
            let next = Run { name: Some(name), is_ping_pong, ..Run::default() };
            runs.push(std::mem::replace(&mut run, next));
            (header, open_section) = (None, Some(line.number));
        } else if let Some(["=", ranks, ..]) = line.after("#processes") {
            run.ranks = ranks.parse().ok();
        } else if let Some([groups, "groups", "of", ranks, ..]) = line.after("(") {
            (run.groups, run.ranks) = (groups.parse().ok(), ranks.parse().ok());
        } else if line.has("#repetitions") {
            // One-sided benchmarks print a table for each of their modes.
            let rows = std::mem::take(&mut run.rows);
            runs.push(Run { rows, ..run.clone() });
            header = Some(line);
        } else if line.has("MPI_Finalize") {
            (header, open_section) = (None, None);
        } else if let Some(header) = &header
            && line.words[0].parse::<u64>().is_ok()
        {
            open_section = Some(line.number);
            match row(header, &line) {
                Ok(row) => run.rows.push(row),
                Err(cause) => notes.warn(line.number, format!("the row is left out: {cause}")),
            }
        }
    }
    if let Some(line) = open_section {
        notes.warn(line, "the log is cut off after this line");
    }
    runs.push(run);
    runs
}

fn row(header: &Line, line: &Line) -> Result<Row, String> {
    if let Some(failure) = FAILURES.iter().find(|failure| line.raw.contains(*failure)) {
        return Err(format!("the benchmark reports {failure}"));
    }
    let columns = header.words.iter().skip_while(|&&word| word == "#");
    let cell = |name: &str| {
        let column = columns.clone().position(|own| own.eq_ignore_ascii_case(name))?;
        Some(line.words.get(column).copied().unwrap_or_default())
    };
    let damaged = || "it is cut off or damaged".to_owned();
    // A time has two decimals, which tells one that has lost its last digits.
    let time = |word: &str| {
        let is_whole = word.split_once('.').is_some_and(|(_, decimals)| decimals.len() >= 2);
        number(word).filter(|_| is_whole).ok_or_else(damaged)
    };
    let time_us = match (TIMES.into_iter().find_map(cell), cell(RATE)) {
        (Some(word), _) => time(word)?,
        (None, Some(rate)) => 1e6 / number(rate).filter(|&rate| rate > 0.0).ok_or_else(damaged)?,
        (None, None) => return Err("its table has no column of time".to_owned()),
    };
    let spread_us = match (cell("t_min[usec]"), cell("t_max[usec]")) {
        (Some(least), Some(most)) => Some((time(least)?, time(most)?)),
        _ => None,
    };
    let bytes = cell("#bytes").map_or(Ok(0), str::parse).map_err(|_| damaged())?;
    Ok(Row { line: line.number, bytes, time_us, spread_us, ..Row::default() })
}
