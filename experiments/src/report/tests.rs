//! Whole reports, as they land in a folder.

use std::collections::BTreeMap;
use std::fs;

use spraynet_files::results::Status;
use spraynet_transport::ValueSeries;

use super::fixtures::{Sketch, process, record, sweep};
use super::*;

/// Saves the runs, checks that every picture is well-formed, and returns the report and the
/// pictures by their paths.
fn save(title: &str, records: &[Record]) -> (String, BTreeMap<String, String>) {
    let dir = tempfile::tempdir().unwrap();
    let folder = ResultFolder::create(dir.path(), false).unwrap();
    let runs: Vec<_> = records.iter().map(|record| save_run(&folder, record).unwrap()).collect();
    let html = fs::read_to_string(save_report(&folder, title, &runs, &[]).unwrap()).unwrap();
    let paths =
        FigureFile::ALL.iter().flat_map(|f| ["", "runs/run/"].map(|at| at.to_owned() + f.name()));
    let read =
        |path: String| fs::read_to_string(dir.path().join(&path)).ok().map(|svg| (path, svg));
    let pictures: BTreeMap<_, _> = paths.filter_map(read).collect();
    for svg in pictures.values() {
        roxmltree::Document::parse(svg).unwrap();
        assert!(!svg.contains("NaN") && !svg.contains("inf "));
    }
    (html, pictures)
}

fn page(runs: &[Digest]) -> String {
    let selection = Selection::of(runs);
    html::page("sweep", runs, &[], &selection, &figures::draw_all(&selection), false)
}

/// The widths of the heat maps in an SVG picture.
fn map_widths(svg: &str) -> Vec<f64> {
    let document = roxmltree::Document::parse(svg).unwrap();
    let width = |map: roxmltree::Node| {
        let (scale, _) = map.attribute("transform")?.strip_prefix("matrix(")?.split_once(' ')?;
        let path =
            map.children().filter_map(|path| path.attribute("d")?.rsplit_once('H')).next()?;
        Some(scale.parse::<f64>().ok()? * path.1.split('M').next()?.parse::<f64>().ok()?)
    };
    document.descendants().filter_map(width).collect()
}

#[test]
fn the_report_opens_with_the_comparison_and_holds_its_figures() {
    let (html, pictures) = save("demo", &[record(&Sketch::of("ecmp", 800))]);
    assert_eq!(pictures.len(), 14);
    assert_eq!(html.find("<svg"), html.find(&pictures["utilization.svg"]));
    assert!(html.find("<table") < html.find("<svg"));
    assert!(html.contains("done at 800 µs") && !html.contains("<aside"));
    assert!(["src=", "url(", "href=\"http"].iter().all(|fetch| !html.contains(fetch)));

    let leader =
        |runs: &[Digest]| page(runs).split("<figure id=\"").nth(1).unwrap()[..10].to_owned();
    assert_eq!(leader(&sweep(&["ecmp", "reps"], 2, 2)), "comparison");
    assert_eq!(leader(&sweep(&["ecmp", "reps"], 3, 1)), "sensitivit");
}

#[test]
fn a_row_leads_to_its_run_even_if_it_lacks_a_swept_key() {
    let mut runs = sweep(&["ecmp", "reps"], 1, 1);
    for (run, paths) in runs.iter_mut().zip(["", "4"]) {
        run.summary.swept.push(("transport.paths".into(), paths.into()));
    }
    let html = page(&runs);
    assert!(html.contains("/\">ecmp</a>") && html.contains("/\">4</a>"));
}

#[test]
fn a_policy_has_its_colour_in_every_figure_and_among_any_others() {
    for balancers in [&["reps"][..], &["ecmp", "reps"], &["reps", "trail", "mine"]] {
        for figure in figures::draw_all(&Selection::of(&sweep(balancers, 2, 2))) {
            assert!(figure.svg.contains("#0072B2"), "{} of {balancers:?}", figure.title);
            assert_eq!(figure.svg.contains("#D55E00"), balancers.contains(&"ecmp"));
        }
    }
}

#[test]
fn a_figure_is_drawn_if_only_a_scenario_that_the_others_skip_has_its_data() {
    let mut runs = sweep(&["ecmp", "reps"], 10, 1);
    runs[1].summary.jobs[0].open_loop = true;
    runs[2].summary.faults = vec![Default::default()];
    let html = page(&runs);
    assert!(
        ["slowdowns", "failure", "uplinks"].iter().all(|it| html.contains(&format!("id=\"{it}\"")))
    );
}

#[test]
fn runs_share_a_time_axis_unless_one_would_vanish() {
    let widths = |runs: &[Digest]| {
        let mut all = figures::draw_all(&Selection::of(runs)).into_iter();
        let figure = all.find(|figure| figure.file == FigureFile::Utilization).unwrap();
        let widths = map_widths(&figure.svg);
        let percent = |panel: usize| (100.0 * widths[2 * panel] / widths[0]).round() as u32;
        let percents: Vec<_> = (0..widths.len() / 2).map(percent).collect();
        (percents, figure.caption.contains("time axes differ"))
    };
    assert_eq!(widths(&sweep(&["ecmp", "reps"], 2, 1)), (vec![100, 25, 200, 50], false));
    assert_eq!(widths(&sweep(&["ecmp", "reps"], 50, 1)), ([100, 25].repeat(4), true));
    let mut far_apart = sweep(&["ecmp", "reps"], 50, 1);
    far_apart.drain(..49);
    far_apart.truncate(2);
    far_apart.iter_mut().for_each(|run| run.summary.swept.truncate(1));
    assert_eq!(widths(&far_apart), (vec![100, 100], true));
}

#[test]
fn users_text_stays_text() {
    let odd = "<script>\"'&\u{0}</svg>";
    let mut run = record(&Sketch::of(odd, 800));
    run.summary.swept = vec![("transport.lb".into(), odd.into()), (odd.into(), odd.into())];
    run.summary.status = Status::Partial;
    (run.summary.problems, run.summary.warnings) = (vec![odd.into()], vec![odd.into()]);
    run.links.iter_mut().for_each(|link| link.from = odd.into());
    let (html, pictures) = save(odd, &[run]);
    assert!(
        html.contains("<h1>&lt;script&gt;") && pictures["paths.svg"].contains("&lt;script&gt;")
    );
    assert!(!html.contains("<script>") && !html.contains('\0'));
    assert_eq!(html.matches("</svg>").count(), html.matches("<svg").count());
}

#[test]
fn a_real_job_is_drawn_beside_a_run_and_its_names_stay_text() {
    let odd = "<script>\"'&\u{0}</svg>";
    let mut real = process(odd, 0, 0.0);
    real.connections[0].peer = odd.into();
    let series = |name: &str, value| ValueSeries {
        name: name.into(),
        points: vec![(1, value), (3, -value)],
    };
    real.connections[0].published = vec![series(odd, f64::MAX), series("tiny", 5e-324)];
    real.summary.problems.push(odd.into());
    let process = real.summary.process.as_mut().unwrap();
    (process.host, process.interfaces) = (odd.into(), vec![odd.into()]);
    let (html, pictures) = save("both", &[record(&Sketch::of("ecmp", 800)), real]);
    assert!(html.contains("1 run · 1 process") && html.contains("failed in 1 process"));
    assert!(html.contains("<h2>Results") && html.contains("<h2>Processes"));
    assert!(pictures["paths.svg"].contains("ecmp") && pictures["paths.svg"].contains("rank 0 on"));
    assert!(!pictures["queues.svg"].contains("rank 0 on"));
    assert!(pictures["path_series.svg"].contains("most on path 2 (9)"));
    assert!(pictures["published.svg"].contains("&lt;script&gt;") && !html.contains('\0'));
    assert!(pictures["published.svg"].contains("(× 1e306)"));
    assert!(pictures["processes.svg"].contains("&lt;script&gt;") && !html.contains("<script>"));
}

#[test]
fn a_run_without_a_finished_flow_says_so_first() {
    let mut run = record(&Sketch { finished: 0, ..Sketch::of("reps", 800) });
    run.summary.problems = (0..20).map(|flow| format!("flow {flow} is stuck")).collect();
    let (html, pictures) = save("stuck", &[run]);
    let (head, _) = html.split_once("<svg").unwrap();
    assert!(head.contains("failed, 0 of 4 flows finished") && head.contains("flow 0 is stuck"));
    assert!(head.contains("and 12 more"));
    assert!(pictures["utilization.svg"].contains("stuck after 800 µs"));
    assert!(!pictures.contains_key("completion.svg"));
}

#[test]
fn empty_runs_and_no_runs_get_a_report_without_figures() {
    for records in [&[Record::default()][..], &[]] {
        let (html, pictures) = save("nothing", records);
        assert!(pictures.is_empty() && html.contains("There are no figures"));
    }
    let (_, pictures) = save("mixed", &[record(&Sketch::of("ecmp", 800)), Record::default()]);
    assert!(pictures.contains_key("utilization.svg"));
}

#[test]
fn the_report_stays_small_for_a_large_sweep_of_noisy_runs() {
    let mut runs = sweep(&["ecmp", "oblivious", "p2c-rtt", "reps"], 125, 2);
    let mut noisy = record(&Sketch { uplinks: 1000, ..Sketch::of("reps", 800) });
    let mut rng = spraynet_transport::Rng::new(1);
    for series in &mut noisy.series.links {
        series.bytes = (0..100).map(|_| rng.next_u64() % 100_000).collect();
        series.peak_queue = (0..100).map(|_| rng.next_u64() % 100_000).collect();
    }
    let heat = Digest::of(&noisy).heat;
    runs.iter_mut().step_by(2).for_each(|run| run.heat = heat.clone());
    let html = page(&runs);
    assert!(html.len() < 3_000_000, "{} bytes", html.len());
    assert!(html.contains("8 of the 500 cases") && html.matches("<a href=\"runs/").count() == 1500);
}
