//! What tells whether runs on two back ends are of one config.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

/// The tables that say what was run. The others describe hosts and files.
const TABLES: [&str; 5] = ["fabric", "host", "workload", "fault", "transport"];
/// By table, the keys whose defaults follow from the hosts, or from the packets that those carry.
const DERIVED: [(&str, &[&str]); 2] =
    [("fabric", &["buffer", "ecn"]), ("transport", &["mtu", "burst", "ack_every"])];
/// These always differ, since real hosts get allowances for their own delay.
const ALLOWANCES: [&str; 3] = ["min_rto", "staging", "peer_timeout"];

/// A resolved config, in short. It is not stored.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Likeness {
    /// The config's.
    pub seed: u64,
    /// A hash of each table, without the keys that may differ for one config.
    pub tables: [u64; TABLES.len()],
    /// The keys that may, with their values.
    pub derived: Vec<(String, String)>,
}

impl Likeness {
    pub(super) fn of(config: &Value) -> Self {
        let mut derived = Vec::new();
        let tables = TABLES.map(|table| {
            let mut hasher = DefaultHasher::new();
            digest(table, &config[table], &mut hasher, &mut derived);
            hasher.finish()
        });
        Self { seed: config["seed"].as_u64().unwrap_or_default(), tables, derived }
    }

    /// The tables in which the two are not of one config.
    pub fn differences(&self, other: &Self) -> Vec<&'static str> {
        let differs = |&index: &usize| self.tables[index] != other.tables[index];
        (0..TABLES.len()).filter(differs).map(|index| TABLES[index]).collect()
    }
}

/// A job's own `transport` is within its table.
fn digest(
    name: &str,
    value: &Value,
    hasher: &mut DefaultHasher,
    derived: &mut Vec<(String, String)>,
) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| digest(name, item, hasher, derived)),
        Value::Object(table) => {
            for (key, value) in table.iter().filter(|(key, _)| !ALLOWANCES.contains(&key.as_str()))
            {
                if DERIVED.iter().any(|(it, keys)| *it == name && keys.contains(&key.as_str())) {
                    derived.push((format!("{name}.{key}"), value.to_string().replace('"', "")));
                } else {
                    key.hash(hasher);
                    digest(key, value, hasher, derived);
                }
            }
        }
        _ => value.hash(hasher),
    }
}
