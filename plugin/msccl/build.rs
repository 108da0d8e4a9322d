//! Names the library as the executor asks for it, so that a preloaded copy is found.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libmsccl-scheduler.so");
    println!("cargo::rerun-if-changed=build.rs");
}
