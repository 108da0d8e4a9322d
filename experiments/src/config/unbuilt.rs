//! What a config for other tools, or for a later version, may ask and this version cannot do.
//!
//! Saying so is more use than calling these unknown and suggesting another spelling.

use spraynet_files::config::{Key, Node, Problem, Value};

const KEYS: &[&str] = &[
    "workload.window",
    "workload.skew",
    "workload.graph",
    "workload.protocol",
    "workload.channels",
];

/// A key, its values that are not supported, and the cure.
const VALUES: &[(&str, &[&str], &str)] = &[(
    "workload.kind",
    &["stream", "alltoall", "allgather", "reducescatter", "broadcast", "reduce"],
    "use \"permutation\", \"incast\" or \"allreduce\", or list the flows in a .cm file",
)];

pub(super) fn refuse(config: &Node) -> Result<(), Problem> {
    let find = |key: &str| config.get(&Key::from(key).0);
    for &(key, values, cure) in VALUES {
        let Some(node) = find(key) else { continue };
        let given = match &node.value {
            Value::Flag(flag) => flag.to_string(),
            _ => node.text().unwrap_or_default().to_lowercase(),
        };
        if values.contains(&given.as_str()) {
            return Err(unsupported(&format!("`{key} = {given}`"), node).cure(cure));
        }
    }
    if let Some((key, node)) = KEYS.iter().find_map(|key| Some((key, find(key)?))) {
        return Err(unsupported(&format!("`{key}`"), node).cure("remove it"));
    }
    match find("workload.size") {
        Some(sizes @ Node { value: Value::List(_), .. }) => {
            let cure = "sweep them: under [sweep], write \"workload.size\" = [\"1MB\", \"2MB\"]";
            Err(unsupported("a list of sizes in one run", sizes).cure(cure))
        }
        _ => Ok(()),
    }
}

fn unsupported(what: &str, node: &Node) -> Problem {
    Problem::new(format!("{what} is not supported by this version of spraynet")).at(&node.place)
}
