use std::path::Path;

use super::*;

fn entry(name: &str, chunks: u32, least: u64, most: u64) -> Entry {
    let text = format!(
        "<algo proto='LL' nchannels='1' nchunksperloop='{chunks}' ngpus='4' coll='allgather' \
         inplace='1' outofplace='0' minBytes='{least}' maxBytes='{most}'/>"
    );
    Entry::parse(Path::new(name), text.as_bytes()).unwrap()
}

fn catalog() -> Catalog {
    Catalog::new(vec![entry("a", 8, 64, 1024), entry("b", 4, 512, 2048), entry("c", 4, 4096, 0)])
}

/// 16 bytes for each of `count`.
fn call(count: u64) -> Call {
    let collective = "allgather";
    Call { collective, ranks: 4, count, element_bytes: 4, scales: false, in_place: true }
}

fn table(ranges: &str) -> Result<Table, ParseError> {
    Table::parse(&format!(
        r#"{{"version": 1, "tunings": [{{"collective": "All_Gather", "ranks": 4, "ranges": [{ranges}]}}]}}"#
    ))
}

#[test]
fn the_first_file_that_fits_serves() {
    let answers =
        [0, 2, 4, 5, 32, 33, 128, 129, 1 << 40].map(|it| catalog().select(&call(it), None));
    assert_eq!(answers, [None, None, Some(0), None, Some(0), Some(1), Some(1), None, Some(2)]);
    for (other, mismatch) in [
        (Call { scales: true, ..call(4) }, Mismatch::Operation),
        (Call { in_place: false, ..call(4) }, Mismatch::Placement { in_place: true }),
        (Call { ranks: 8, ..call(4) }, Mismatch::Ranks(4)),
        (call(5), Mismatch::Indivisible { elements: 20, chunks: 8 }),
    ] {
        assert_eq!(other.mismatch(&catalog().entries()[0].header), Some(mismatch));
    }
}

#[test]
fn gaps_and_overlaps_are_exact() {
    let catalog = catalog();
    let coverage = catalog.coverage();
    let stretches = |it: &Coverage| -> Vec<_> {
        it.stretches.iter().map(|it| (*it.sizes.start(), it.files.len())).collect()
    };
    assert_eq!(
        stretches(&coverage[0]),
        [(1, 0), (64, 1), (512, 2), (1025, 1), (2049, 0), (4096, 1)]
    );
    assert_eq!(stretches(&coverage[1]), [(1, 0)]);
}

#[test]
fn a_table_decides_where_it_speaks() {
    let table = table(
        r#"{"min_bytes": 512, "max_bytes": 600, "choices": ["msccl:gone", "hierarchical", "msccl:b"]},
           {"min_bytes": 601, "max_bytes": 800, "choices": ["msccl:a", "Ring/ll", "msccl:b"]}"#,
    );
    let table = table.unwrap();
    let answers = [4, 32, 40, 41, 51].map(|count| catalog().select(&call(count), Some(&table)));
    assert_eq!(answers, [Some(0), Some(1), Some(0), None, Some(1)]);
    assert_eq!(Table::parse(&table.to_json()), Ok(table));
}

#[test]
fn an_unsound_table_is_refused_with_the_cause() {
    let range = |min, max, choice| {
        format!(r#"{{"min_bytes": {min}, "max_bytes": {max}, "choices": ["{choice}"]}}"#)
    };
    for (ranges, part) in [
        (range(9, 1, "ring"), "above its max_bytes"),
        (range(1, 9, "ring") + "," + &range(9, 20, "tree"), "two ranges have 9 bytes"),
        (range(1, 9, "ring/tree"), "is no choice"),
        (range(1, 9, "ring/65"), "is no choice"),
        (range(1, 9, "msccl:../a"), "is a path"),
    ] {
        assert!(table(&ranges).unwrap_err().message.contains(part), "{ranges}");
    }
    assert!(Table::parse(r#"{"version": 2, "x": 1}"#).unwrap_err().message.contains("version 2"));
}

#[test]
fn ranges_end_where_lines_cross_and_keep_a_choice_for_each_reader() {
    let mut curves = Curves::default();
    for (name, sizes, latency, per_byte) in [
        ("tree/LL/1", [8, 4096], 10.0, 1.0),
        ("ring/Simple/2", [8, 4096], 510.25, 0.5),
        ("hierarchical", [8, 4096], 1260.1, 0.25),
        ("msccl:x", [100, 200], 1.0, 1.0),
    ] {
        for size in sizes {
            curves.add(&name.parse().unwrap(), size, latency + per_byte * size as f64);
        }
    }
    let show = |range: &Range| {
        let choices: Vec<_> = range.choices.iter().map(Pick::to_string).collect();
        format!("{}-{} {}", range.min_bytes, range.max_bytes, choices.join(" "))
    };
    let expected = [
        "8-99 tree/LL/1",
        "100-200 msccl:x tree/LL/1",
        "201-1000 tree/LL/1",
        "1001-2999 ring/Simple/2",
        "3000-4096 hierarchical ring/Simple/2",
    ];
    assert_eq!(curves.ranges().iter().map(show).collect::<Vec<_>>(), expected);
}
