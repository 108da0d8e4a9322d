//! The scheduler library for MSCCL's executors.

spraynet_plugin::export_msccl_scheduler!();
