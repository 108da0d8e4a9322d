//! `report.html`: one file, with no script and nothing to fetch.

use spraynet_files::results::{FigureFile, Status, Summary};

use super::Digest;
use super::cases::{SOURCE, Selection, group};
use super::collectives;
use super::comparison::{Column, Comparison, Kind, Row};
use super::draw::hex;
use super::figures::Figure;
use super::text::{counted, escape, fit};
use super::{jobs, processes};

/// A longer table would push the figures out of sight, so it follows them.
const SHORT_TABLE: usize = 12;
const MOST_ROWS: usize = 500;
const MOST_ITEMS: usize = 8;
const WIDEST_CELL: usize = 40;
const TERMS: &str = "FCT is a flow's completion time, and the makespan runs from the first start \
                     to the last completion.";

pub(super) fn page(
    title: &str,
    runs: &[Digest],
    selection: &Selection,
    figures: &[Figure],
) -> String {
    let (title, comparison) = (escape(title), Comparison::of(runs));
    let mut sections: Vec<_> = figures.iter().enumerate().map(figure).collect();
    let figures_above = if comparison.rows.len() <= SHORT_TABLE { 1 } else { sections.len() };
    if !comparison.rows.is_empty() {
        sections.insert(figures_above.min(sections.len()), results(runs, &comparison));
    }
    for (title, terms, rows) in collectives::sections(runs) {
        let place = if rows.rows.len() <= 3 * SHORT_TABLE { 1 } else { sections.len() };
        sections.insert(place.min(sections.len()), table(title, terms, &rows));
    }
    if !selection.jobs.is_empty() {
        let processes = processes::table(&selection.jobs);
        let first_of_paths = figures.iter().position(|it| it.file == FigureFile::Processes);
        let place = match (first_of_paths, processes.rows.len() <= SHORT_TABLE) {
            (Some(index), true) => (index + 1 + sections.len() - figures.len()).min(sections.len()),
            _ => sections.len(),
        };
        let terms = "Bytes are those on the wire. Each process has its own figures under runs/.";
        sections.insert(place, table("Processes", terms, &processes));
    }
    if figures.is_empty() {
        sections.push(paragraph("quiet", "There are no figures, since nothing was sent."));
    }
    let verdict = comparison.verdict.iter().map(|verdict| paragraph("verdict", verdict));
    let note = selection.note.iter().map(|note| paragraph("quiet", note));
    let body: String = [paragraph("quiet", &overview(runs))]
        .into_iter()
        .chain(verdict)
        .chain([problems(runs), warnings(runs)])
        .chain(note)
        .chain(sections)
        .collect();
    format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{title} - spraynet</title>\n<style>\n{}</style>\n</head>\n<body>\n<h1>{title}</h1>\n{body}\
         <footer class=\"quiet\">Made by spraynet {}. Each figure is also an SVG file in this \
         folder, and its data is in the CSV files under runs/.</footer>\n</body>\n</html>\n",
        include_str!("report.css"),
        env!("CARGO_PKG_VERSION"),
    )
}

/// Of the runs and, if they have several, of their jobs.
fn results(runs: &[Digest], comparison: &Comparison) -> String {
    let of_jobs = jobs::table(runs).map(|it| table("Jobs", "jobs.csv has each run.", &it));
    table("Results", TERMS, comparison) + &of_jobs.unwrap_or_default()
}

fn paragraph(class: &str, text: &str) -> String {
    format!("<p class=\"{class}\">{}</p>\n", escape(text))
}

/// The number of runs, what they have in common, and what was swept.
fn overview(runs: &[Digest]) -> String {
    let processes = runs.iter().filter(|run| run.summary.process.is_some()).count();
    let mut facts = Vec::from_iter(
        (processes < runs.len().max(1)).then(|| counted(runs.len() - processes, "run")),
    );
    facts.extend((processes > 0).then(|| counted(processes, "process")));
    type Fact = fn(&Digest) -> &String;
    let common: [(&str, Fact); 3] = [
        ("back end", |run| &run.summary.backend),
        ("load balancer", |run| &run.summary.lb),
        ("congestion control", |run| &run.summary.cc),
    ];
    for (name, value) in common {
        if let [all] = &group(runs.iter().map(value), |&value| value)[..] {
            facts.push(format!("{name} {}", all[0]));
        }
    }
    if let [all] = &group(runs, |run| &run.summary.credit)[..] {
        facts.extend(all[0].summary.used_credit().map(|name| format!("credit {name}")));
    }
    let keys: Vec<_> = runs
        .iter()
        .take(1)
        .flat_map(|run| &run.summary.swept)
        .map(|(key, _)| &**key)
        .filter(|&key| key != SOURCE)
        .collect();
    facts.extend((!keys.is_empty()).then(|| format!("swept over {}", keys.join(", "))));
    facts.join(" · ")
}

fn figure((index, figure): (usize, &Figure)) -> String {
    format!(
        "<figure>\n<h2><span>Figure {}</span> {}</h2>\n{}<figcaption>{}</figcaption>\n</figure>\n",
        index + 1,
        figure.title,
        figure.svg,
        escape(&figure.caption)
    )
}

fn table(title: &str, terms: &str, table: &Comparison) -> String {
    let class = |column: &Column| if column.is_text() { " class=\"text\"" } else { "" };
    let heading = |column: &Column| {
        format!("<th{}>{}<small>{}</small></th>", class(column), escape(&column.name), column.unit)
    };
    let last_label = table.columns.iter().rposition(|column| column.kind == Kind::Label);
    let row = |(index, row): (usize, &Row)| {
        let cell = |(place, column): (usize, &Column)| {
            let swatch = (Some(place) == last_label)
                .then(|| format!("<i style=\"background:{}\"></i>", hex(row.pen.colour)));
            let text = escape(&fit(&column.cells[index], WIDEST_CELL));
            format!("<td{}>{}{text}</td>", class(column), swatch.unwrap_or_default())
        };
        let classes =
            [(row.starts_scenario, "group"), (row.is_best(), "best"), (!row.is_ok, "bad")];
        let classes: Vec<_> =
            classes.iter().filter(|(is, _)| *is).map(|(_, class)| *class).collect();
        let cells: String = table.columns.iter().enumerate().map(cell).collect();
        format!("<tr class=\"{}\">{cells}</tr>\n", classes.join(" "))
    };
    let mut notes = vec![terms.to_owned()];
    notes.extend_from_slice(&table.notes);
    if table.rows.len() > MOST_ROWS {
        notes.push(format!(
            "These are the first {MOST_ROWS} of {}.",
            counted(table.rows.len(), "row")
        ));
    }
    format!(
        "<h2>{title}</h2>\n<div class=\"scroll\"><table>\n<tr>{}</tr>\n{}</table></div>\n{}",
        table.columns.iter().map(heading).collect::<String>(),
        table.rows.iter().enumerate().take(MOST_ROWS).map(row).collect::<String>(),
        paragraph("quiet", &notes.join(" "))
    )
}

fn problems(runs: &[Digest]) -> String {
    let summaries = || runs.iter().map(|run| &run.summary);
    let causes = |run: &Summary| list(run.problems.iter().map(|problem| escape(problem)));
    let (of_jobs, runs): (Vec<_>, Vec<_>) = summaries().partition(|run| run.process.is_some());
    let bad: Vec<_> = runs.iter().filter(|run| run.status != Status::Ok).collect();
    let items = bad.iter().map(|run| {
        let (done, all, status) = (run.figures.completed, run.figures.flows, run.status.as_str());
        format!(
            "<b>{}</b>: {status}, {done} of {all} flows finished{}",
            escape(&run.run),
            causes(run)
        )
    });
    let heading = format!("{} of {} did not finish", bad.len(), counted(runs.len(), "run"));
    let hit: Vec<_> = of_jobs.iter().filter(|run| !run.problems.is_empty()).collect();
    let errors = hit.iter().map(|run| format!("<b>{}</b>{}", escape(&run.run), causes(run)));
    aside("problems", &heading, items)
        + &aside(
            "problems",
            &format!("Connections failed in {}", counted(hit.len(), "process")),
            errors,
        )
}

fn warnings(runs: &[Digest]) -> String {
    let all = runs.iter().flat_map(|run| run.summary.warnings.iter().map(move |text| (text, run)));
    let items = group(all, |&(text, _)| text).into_iter().map(|same| {
        let (text, run) = same[0];
        match same.len() {
            count if count == runs.len() => escape(text),
            1 => escape(&format!("{text} ({})", run.summary.run)),
            count => escape(&format!("{text} ({count} runs)")),
        }
    });
    aside("warnings", "Warnings", items)
}

fn aside(class: &str, heading: &str, items: impl ExactSizeIterator<Item = String>) -> String {
    if items.len() == 0 {
        return String::new();
    }
    format!("<aside class=\"{class}\">\n<h3>{heading}</h3>\n{}</aside>\n", list(items))
}

/// The first few of `items`, which are HTML.
fn list(items: impl ExactSizeIterator<Item = String>) -> String {
    let rest = items.len().saturating_sub(MOST_ITEMS);
    let more = (rest > 0).then(|| format!("and {rest} more: see summary.json under runs/"));
    let items: String =
        items.take(MOST_ITEMS).chain(more).map(|item| format!("<li>{item}</li>\n")).collect();
    if items.is_empty() { items } else { format!("<ul>\n{items}</ul>\n") }
}
