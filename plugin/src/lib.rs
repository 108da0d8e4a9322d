//! Builds an NCCL network plugin around a registry of policies.
//!
//! This crate exports no symbol. A crate of type `cdylib` becomes a plugin with one line:
//!
//! ```
//! spraynet_plugin::export_net!(spraynet_policies::registry());
//! ```

mod failure;
mod log;
mod net;
mod process;
mod scheduler;
mod stats;
mod table;
mod tuner;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// What the macros expand to.
#[doc(hidden)]
pub mod __private {
    pub use spraynet_transport::Registry;

    pub use crate::net::abi::Policies;
    pub use crate::net::abi::v6::Table as NetV6;
    pub use crate::net::abi::v11::Table as NetV11;
    pub use crate::scheduler::abi::Interface as Scheduler;
    pub use crate::tuner::Tuner;
}

/// Exports `ncclNetPlugin_v6` and `ncclNetPlugin_v11`, with the policies of a
/// [`Registry`](spraynet_transport::Registry).
///
/// The expression is evaluated when NCCL initializes the plugin. A list after it, such as `[v6]`,
/// exports those versions alone. The library must be built with `panic = "unwind"`, the default.
#[macro_export]
macro_rules! export_net {
    ($registry:expr $(,)?) => {
        $crate::export_net!($registry, [v6, v11]);
    };
    ($registry:expr, [$($version:ident),+ $(,)?] $(,)?) => {
        const _: () = {
            struct Exported;

            impl $crate::__private::Policies for Exported {
                fn registry() -> $crate::__private::Registry {
                    $registry
                }
            }

            $($crate::__export_net_version!($version, Exported);)+
        };
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __export_net_version {
    (v6, $policies:ty) => {
        #[unsafe(export_name = "ncclNetPlugin_v6")]
        static V6: $crate::__private::NetV6 = $crate::__private::NetV6::of::<$policies>();
    };
    (v11, $policies:ty) => {
        #[unsafe(export_name = "ncclNetPlugin_v11")]
        static V11: $crate::__private::NetV11 = $crate::__private::NetV11::of::<$policies>();
    };
}

/// Exports `ncclTunerPlugin_v3`.
#[doc(hidden)]
#[macro_export]
macro_rules! export_tuner {
    () => {
        #[unsafe(export_name = "ncclTunerPlugin_v3")]
        static TUNER: $crate::__private::Tuner = $crate::__private::Tuner::V3;
    };
}

/// Exports `mscclScheduler`.
#[doc(hidden)]
#[macro_export]
macro_rules! export_msccl_scheduler {
    () => {
        #[unsafe(export_name = "mscclScheduler")]
        static SCHEDULER: $crate::__private::Scheduler = $crate::__private::Scheduler::NEW;
    };
}

/// A panic ends one call with an error. The calls that clean up after it must still get through.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
