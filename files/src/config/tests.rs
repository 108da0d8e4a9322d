use std::path::Path;

use serde::Deserialize;
use serde_json::{Value as Json, json};
use spraynet_transport::units::Rate;

use super::*;

#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
struct Sample {
    hosts: u32,
    rate: Option<Rate>,
    queue: Option<Queue>,
    inner: Option<Box<Sample>>,
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Queue {
    Ecn,
    Droptail,
}

fn parse(text: &str) -> Result<Node, Problem> {
    Node::parse(&Source::from_text("a.toml", text))
}

fn complaint(text: &str) -> String {
    parse(text).and_then(|node| node.read::<Sample>()).unwrap_err().to_string()
}

fn edited(text: &str, argument: &str) -> Result<Json, Problem> {
    let mut node = parse(text)?;
    Assignment::parse("--set", argument)?.apply(&mut node)?;
    node.read()
}

#[test]
fn comments_before_the_brace_do_not_hide_json() {
    for comment in ["// Four hosts\n", "/* a = 1\n */ ", "\r\n// a\r\n\t/* b */\r\n"] {
        let node = parse(&format!("{comment}{{\"hosts\": 4}}")).unwrap();
        assert_eq!(node.read::<Sample>().unwrap().hosts, 4);
    }
    assert!(complaint("# Four hosts\n{\"hosts\": 4}").contains("start a comment with //"));
    assert!(complaint("// {\nhosts = 4").contains("invalid TOML"));
    assert_eq!(parse("# {\nhosts = 4").unwrap().read::<Sample>().unwrap().hosts, 4);
}

#[test]
fn toml_and_json_of_one_shape_read_alike() {
    let inner = Sample { queue: Some(Queue::Ecn), ..Sample::default() };
    let expected = Sample {
        hosts: 1000,
        rate: Some(Rate::from_gbps(1)),
        queue: None,
        inner: Some(Box::new(inner)),
    };
    for text in [
        "hosts = 1_000\r\nrate = '1Gbps'\r\n\r\n[inner]\r\n\tqueue = 'ECN'",
        r#" {"hosts": 1e3, "rate": "1Gbps", "queue": null, "inner": {"queue": "ecn"}}"#,
    ] {
        assert_eq!(parse(text).unwrap().read::<Sample>().unwrap(), expected);
    }
}

#[test]
fn a_file_keeps_its_folder_and_loses_its_byte_order_mark() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.json");
    std::fs::write(&path, "\u{feff}{\"hosts\": 2}").unwrap();
    let node = Node::load(&path).unwrap();
    assert_eq!(node.read::<Sample>().unwrap().hosts, 2);
    let place = &node.child("hosts").unwrap().place;
    assert_eq!(place.resolve(Path::new("x.cm")), folder.path().join("x.cm"));
}

#[test]
fn complaints_give_place_cause_and_cure() {
    for (text, expected) in [
        ("\n[inner]\nhots = 1", ["a.toml:3:1", "unknown key `hots`", "did you mean `hosts`?"]),
        ("{\n\"inner\": {\n\"rate\": \"0Gbps\"}}", ["a.toml:3:9", "is zero", "100Gbps"]),
        ("queue = 'dropail'", ["a.toml:1:9", "`dropail`", "did you mean `droptail`?"]),
        ("hosts = -1", ["a.toml:1:9", "`-1`", "a whole number from 0"]),
        ("hosts = 1.5", ["a.toml:1:9", "found 1.5", "a whole number from 0"]),
        ("inner = [1]", ["a.toml:1:9", "found a list", "expected a table"]),
        ("\nrate = 100Gbps", ["a.toml:2:", "invalid TOML", "need quotes"]),
        ("hosts = nan", ["a.toml:1:9", "not a finite number", "hosts = nan"]),
        ("{\"hosts\": 1,\n\"hosts\": 2}", ["a.toml:2:1", "duplicate key `hosts`", "keep one"]),
    ] {
        let message = complaint(text);
        assert!(expected.iter().all(|part| message.contains(part)), "{message}");
    }
}

#[test]
fn deep_nesting_is_refused() {
    let brackets = "[".repeat(100_000);
    assert!(complaint(&format!("a = {brackets}")).contains("invalid TOML"));
    assert!(complaint(&format!("{{\"a\": {brackets}")).contains("invalid JSON"));
    assert!(complaint(&format!("{}a = 1", "a.".repeat(100_000))).contains("invalid TOML"));
    assert!(edited("", &format!("{}a=1", "a.".repeat(100_000))).is_err());
}

#[test]
fn arguments_need_no_quotes() {
    for (value, expected) in [
        ("3", json!(3)),
        ("2MB", json!("2MB")),
        ("'3'", json!("3")),
        ("../x=y.cm", json!("../x=y.cm")),
        ("leaf0-spine1#2", json!("leaf0-spine1#2")),
        ("[1, 2 MB, 'a,b', true]", json!([1, "2 MB", "a,b", true])),
        ("{name=reps,buffer=4}", json!({"name": "reps", "buffer": 4})),
    ] {
        assert_eq!(edited("", &format!("a.b={value}")).unwrap(), json!({"a": {"b": expected}}));
    }
    for bad in ["a", "a=", "=1", "a..b=1", "a=[1"] {
        assert!(edited("", bad).unwrap_err().to_string().contains(&format!("--set {bad}")));
    }
}

#[test]
fn a_parameter_turns_a_name_into_a_table() {
    let expected = json!({"lb": {"name": "reps", "buffer": 4}});
    assert_eq!(edited("lb = 'reps'", "lb.buffer=4").unwrap(), expected);
    assert!(edited("seed = 1", "seed.x=4").unwrap_err().cause().contains("not a table"));
}

#[test]
fn tables_in_a_list_go_by_name_or_index() {
    let two = "fault = [{name = 'cut'}, {name = 'slow'}]";
    let expected = json!({"fault": [{"name": "cut"}, {"name": "slow", "at": 1}]});
    assert_eq!(edited(two, "fault.slow.at=1").unwrap(), expected);
    assert_eq!(edited(two, "fault.1.at=1").unwrap(), expected);
    assert!(edited(two, "fault.slwo.at=1").unwrap_err().to_string().contains("mean `slow`"));
    assert!(edited(two, "fault.at=1").is_err());
    assert_eq!(edited("[[fault]]", "fault.at=1").unwrap(), json!({"fault": [{"at": 1}]}));
    let lone = edited("[fault]\nname = 'cut'", "fault.cut.at=1").unwrap();
    assert_eq!(lone, json!({"fault": {"name": "cut", "at": 1}}));
}
