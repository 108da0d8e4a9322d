//! Config loading, whatever the keys.
//!
//! TOML, JSON and `KEY=VALUE` arguments all become a tree of [`Node`]s, each of which remembers
//! where it was written. The tree can be edited and then read into serde types, and a [`Problem`]
//! found at any later time still points at the line or the argument that caused it.

mod assignment;
pub mod endpoint;
mod node;
mod parse;
mod problem;
mod read;
mod source;
#[cfg(test)]
mod tests;

pub use assignment::Assignment;
pub use node::{Entry, Key, Node, Value};
pub use problem::{Problem, Severity};
pub use read::is_spelt_like;
pub use source::{Place, SharedSource, Source};
