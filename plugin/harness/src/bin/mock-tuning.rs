//! `mock-tuning LIBRARY RANKS HOSTS FUNC,BYTES...`: asks a tuner plugin as NCCL does.
//!
//! For each call it prints the algorithm and protocol that NCCL would then take, and the channels.

use std::ffi::{CStr, CString, c_char, c_int, c_ulong, c_void};

type Text = *const c_char;
type Context = *mut c_void;
/// The real one is variadic. On 64-bit Linux, one pointer is passed in the same way.
type Logger = extern "C" fn(c_int, c_ulong, Text, c_int, Text, Text);

/// `ncclTuner_v3_t`.
#[repr(C)]
struct Tuner {
    _name: Text,
    init: unsafe extern "C" fn(usize, usize, Logger, *mut Context) -> c_int,
    ask: unsafe extern "C" fn(
        Context,
        c_int,
        usize,
        c_int,
        *mut f32,
        c_int,
        c_int,
        *mut c_int,
    ) -> c_int,
    destroy: unsafe extern "C" fn(Context) -> c_int,
}

const ALGORITHMS: [&str; 3] = ["tree", "ring", "collnet"];
const PROTOCOLS: [&str; 3] = ["LL", "LL128", "Simple"];
/// Ring with Simple is the cheapest, and LL128 and CollNet are ruled out.
const COSTS: [[f32; 3]; 3] = [[40.0, -1.0, 30.0], [20.0, -1.0, 10.0], [-1.0; 3]];

extern "C" fn logger(level: c_int, _: c_ulong, _: Text, _: c_int, _: Text, message: Text) {
    // SAFETY: the plugin passes a string.
    let message = unsafe { CStr::from_ptr(message) }.to_string_lossy();
    eprintln!("{} {message}", if level == 2 { "WARN" } else { "INFO" });
}

fn ask(tuner: &Tuner, context: Context, call: &str) -> String {
    let (collective, bytes) = call.split_once(',').unwrap();
    let (collective, bytes) = (collective.parse().unwrap(), bytes.parse().unwrap());
    let (mut table, mut channels) = (COSTS, 0);
    let costs = table.as_flattened_mut();
    // SAFETY: the arguments are those of the header.
    let code = unsafe {
        (tuner.ask)(context, collective, bytes, 1, costs.as_mut_ptr(), 3, 3, &mut channels)
    };
    assert_eq!(code, 0);
    assert!(costs.iter().zip(COSTS.as_flattened()).all(|(now, was)| (*now < 0.0) == (*was < 0.0)));
    let allowed = costs.iter().enumerate().filter(|(_, cost)| **cost >= 0.0);
    let (best, _) = allowed.min_by(|a, b| a.1.total_cmp(b.1)).unwrap();
    format!("{}/{}/{channels}", ALGORITHMS[best / 3], PROTOCOLS[best % 3])
}

fn main() {
    let arguments: Vec<_> = std::env::args().collect();
    let [_, path, ranks, hosts, calls @ ..] = &arguments[..] else { panic!("too few arguments") };
    let (path, mut context) = (CString::new(&**path).unwrap(), std::ptr::null_mut());
    // SAFETY: the symbol is such a struct, and the calls are those of the header.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL);
        let tuner = libc::dlsym(library, c"ncclTunerPlugin_v3".as_ptr()).cast::<Tuner>();
        let tuner = tuner.as_ref().expect("it exports ncclTunerPlugin_v3");
        match (tuner.init)(ranks.parse().unwrap(), hosts.parse().unwrap(), logger, &mut context) {
            0 => calls.iter().for_each(|call| println!("{}", ask(tuner, context, call))),
            code => return println!("init {code}"),
        }
        assert_eq!((tuner.destroy)(context), 0);
    }
}
