//! Engines and the message API, on loopback and in network namespaces.

mod endings;
mod faults;
mod messages;
mod networks;
mod policies;
mod processes;
mod recording;
mod strangers;
mod support;
