//! The report, as a browser shows it.

use serde_json::json;
use spraynet_tests::{Browser, Sandbox};

use crate::SMALL;

const NAMES: [&str; 3] = ["<script>throw 1</script>", "=1+1", "a'; b\"><img src=//x>"];

fn heading(table: &str, name: &str) -> String {
    format!("[...{table}.querySelectorAll('th')].find(it => it.firstChild.textContent == '{name}')")
}

/// The text of a column, from the top.
fn column(browser: &mut Browser, table: &str, name: &str) -> Vec<String> {
    let heading = heading(table, name);
    let cells = format!(
        "[...{table}.tBodies[0].rows].map(row => row.cells[{heading}.cellIndex].textContent)"
    );
    serde_json::from_value(browser.evaluate(&cells)).unwrap()
}

#[test]
fn the_report_opens_offline_sorts_on_a_click_and_leads_to_each_run() {
    let Some(mut browser) = Browser::start() else { return };
    let sandbox = Sandbox::new();
    let fabric = SMALL.split("[workload]").next().unwrap();
    let jobs: String =
        NAMES.map(|name| format!("[[workload]]\nname = {}\nsize = '50kB'\n", json!(name))).concat();
    let sweep = "[sweep]\n'fabric.rate' = ['100Gbps', '800Mbps', '25Gbps']\n\
                 'transport.lb' = ['ecmp', 'reps']\nseed = [1, 2]\n";
    let results = sandbox.simulate(&format!("{fabric}{jobs}{sweep}"), &[]);
    let report = results.folder.join("report.html");
    browser.open(&report);
    assert_eq!(browser.evaluate("document.querySelector('figure, table').id"), "sensitivity");

    let [cases, jobs, runs] =
        [0, 1, 2].map(|nth| format!("document.querySelectorAll('table')[{nth}]"));
    let makespans = |browser: &mut Browser| -> Vec<f64> {
        column(browser, &cases, "makespan").iter().map(|it| it.parse().unwrap()).collect()
    };
    let mut sorted = makespans(&mut browser);
    assert!(!sorted.is_sorted());
    sorted.sort_by(f64::total_cmp);
    browser.click(&heading(&cases, "makespan"));
    assert_eq!(makespans(&mut browser), sorted);
    browser.click(&heading(&cases, "makespan"));
    sorted.reverse();
    assert_eq!(makespans(&mut browser), sorted);
    browser.click(&heading(&cases, "rate"));
    let rates = ["800Mbps", "25Gbps", "100Gbps"].map(|rate| [rate; 2]).concat();
    assert_eq!(column(&mut browser, &cases, "rate"), rates);

    let names = column(&mut browser, &jobs, "job");
    assert!(NAMES.iter().all(|name| names.iter().any(|it| it == name)), "{names:?}");
    assert_eq!(
        browser.evaluate("[document.scripts.length, document.images.length]"),
        json!([1, 0])
    );
    assert_eq!(browser.requests(), [format!("file://{}", report.display())]);

    let stored = results.runs();
    let mut listed = column(&mut browser, &runs, "run");
    let last = listed[11].clone();
    listed.sort();
    assert_eq!(listed, crate::column(&stored, "run"));
    browser.follow(&format!("{runs}.querySelectorAll('a')[11]"));
    assert_eq!(browser.evaluate("document.querySelector('h1').textContent"), *last);
    let widths = browser.evaluate("[...document.images].map(it => it.naturalWidth)");
    let widths = widths.as_array().unwrap();
    assert!(widths.len() > 5 && widths.iter().all(|width| width == 960), "{widths:?}");

    assert!(browser.requests().iter().all(|address| address.starts_with("file:///")));
    assert!(browser.complaints().is_empty(), "{:?}", browser.complaints());
}
