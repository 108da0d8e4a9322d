//! NCCL's logger, the only way by which the plugin says anything.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_ulong};
use std::fmt::Display;
use std::sync::{Mutex, Once};

use crate::lock;

/// `ncclDebugLogger_t`: level, subsystems, file, line, and a format with its arguments.
pub(crate) type Logger =
    unsafe extern "C" fn(c_int, c_ulong, *const c_char, c_int, *const c_char, ...);

const WARN: c_int = 2;
const INFO: c_int = 3;
const INIT_AND_NET: c_ulong = 1 | 16;
const INIT_AND_TUNING: c_ulong = 1 | 64;
const ALL_SUBSYSTEMS: c_ulong = !0;

static LOGGER: Mutex<Option<Logger>> = Mutex::new(None);

/// Sends all later messages to `logger`, those of panics too.
///
/// # Safety
/// `logger` must stay callable, from any thread, while the plugin is in use.
pub(crate) unsafe fn send_to(logger: Option<Logger>) {
    static HOOK: Once = Once::new();
    *lock(&LOGGER) = logger;
    // A cdylib has its own copy of the standard library, so a Rust application keeps its hook.
    HOOK.call_once(|| std::panic::set_hook(Box::new(|panic| warn(panic))));
}

/// Shown with `NCCL_DEBUG=WARN`, and kept for `ncclGetLastError`.
pub(crate) fn warn(message: impl Display) {
    write(WARN, ALL_SUBSYSTEMS, "NET", &message);
}

/// Shown with `NCCL_DEBUG=INFO`.
pub(crate) fn info(message: impl Display) {
    write(INFO, INIT_AND_NET, "NET", &message);
}

/// As [`warn`], from the tuner.
pub(crate) fn tuner_warn(message: impl Display) {
    write(WARN, ALL_SUBSYSTEMS, "TUNER", &message);
}

/// As [`info`], from the tuner.
pub(crate) fn tuner_info(message: impl Display) {
    write(INFO, INIT_AND_TUNING, "TUNER", &message);
}

fn write(level: c_int, subsystems: c_ulong, part: &str, message: &dyn Display) {
    let Some(logger) = *lock(&LOGGER) else { return };
    let text = format!("{part}/spraynet: {message}").replace('\0', "\\0");
    let text = CString::new(text).unwrap_or_default();
    // SAFETY: see `send_to`. The format takes one string.
    unsafe { logger(level, subsystems, c"spraynet".as_ptr(), 0, c"%s".as_ptr(), text.as_ptr()) }
}
