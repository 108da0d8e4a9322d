//! `mock-msccl HANDLES STEP...`: finds and calls a scheduler as MSCCL's executor does.
//!
//! `HANDLES` is a library with the executor's functions. A step is `init`, `teardown`, or a call:
//! `func,ranks,rank,count,dataType,op,sendBuff,recvBuff`. Each prints its outcome.

use std::ffi::{CString, c_char, c_int, c_void};

#[repr(C)]
struct Interface {
    _name: *const c_char,
    init: unsafe extern "C" fn() -> c_int,
    select: unsafe extern "C" fn(*mut u64) -> c_int,
    teardown: unsafe extern "C" fn() -> c_int,
}

/// The offset and length in `mscclSchedulerParam` of each number of a call.
const FIELDS: [(usize, usize); 8] =
    [(72, 4), (80, 4), (76, 4), (48, 8), (56, 4), (68, 4), (0, 8), (24, 8)];
const SCHEDULED: usize = 84;
const HANDLE: usize = 88;
/// Where NCCL's struct ends and RCCL's goes on.
const END: usize = 96;

#[repr(align(8))]
struct Parameters([u8; END + 8]);

fn open(name: &str) -> *mut c_void {
    let text = CString::new(name).unwrap();
    // SAFETY: it is a string.
    let library = unsafe { libc::dlopen(text.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL) };
    assert!(!library.is_null(), "cannot open {name}");
    library
}

fn select(scheduler: &Interface, call: &str) -> String {
    // Ones, so that an output that is not written shows.
    let mut parameters = Parameters([1; END + 8]);
    for (number, (at, length)) in call.split(',').zip(FIELDS) {
        let number: u64 = number.parse().unwrap();
        parameters.0[at..at + length].copy_from_slice(&number.to_le_bytes()[..length]);
    }
    let before = parameters.0;
    // SAFETY: the struct is whole.
    let code = unsafe { (scheduler.select)(parameters.0.as_mut_ptr().cast()) };
    let after = parameters.0;
    assert!(after[..SCHEDULED] == before[..SCHEDULED] && after[END..] == before[END..]);
    match (code, after[SCHEDULED]) {
        (0, 0) => "plain".to_owned(),
        (0, _) => format!("run {}", i32::from_le_bytes(*after[HANDLE..].first_chunk().unwrap())),
        _ => format!("error {code}"),
    }
}

fn main() {
    let arguments: Vec<_> = std::env::args().collect();
    open(&arguments[1]);
    let library = open(&std::env::var("MSCCL_SCHEDULER").unwrap_or("libmsccl-scheduler.so".into()));
    // SAFETY: the symbol is such a struct, and the library stays open.
    let scheduler =
        unsafe { libc::dlsym(library, c"mscclScheduler".as_ptr()).cast::<Interface>().as_ref() };
    let scheduler = scheduler.expect("it exports mscclScheduler");
    for step in &arguments[2..] {
        match step.as_str() {
            // SAFETY: it takes no argument.
            "init" => println!("init {}", unsafe { (scheduler.init)() }),
            // SAFETY: as above.
            "teardown" => println!("teardown {}", unsafe { (scheduler.teardown)() }),
            call => println!("{}", select(scheduler, call)),
        }
    }
}
