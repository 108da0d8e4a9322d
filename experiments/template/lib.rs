//! The NCCL plugin, with this crate's policies.

mod policy;
mod registry;

spraynet_plugin::export_net!(registry::all());
