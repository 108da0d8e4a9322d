//! The NCCL tuner plugin.

spraynet_plugin::export_tuner!();
