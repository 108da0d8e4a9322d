//! What a config for other tools, or for a later version, may ask and this version cannot do.
//!
//! Saying so is more use than calling these unknown and suggesting another spelling.

use spraynet_files::config::{Key, Node, Problem};

const KEYS: &[&str] = &["workload.graph"];

pub(super) fn refuse(config: &Node) -> Result<(), Problem> {
    let find = |key: &str| config.get(&Key::from(key).0);
    if let Some((key, node)) = KEYS.iter().find_map(|key| Some((key, find(key)?))) {
        return Err(unsupported(&format!("`{key}`"), node).cure("remove it"));
    }
    Ok(())
}

fn unsupported(what: &str, node: &Node) -> Problem {
    Problem::new(format!("{what} is not supported by this version of spraynet")).at(&node.place)
}
