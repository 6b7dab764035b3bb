//! Links a release with `rarely-run.ld`.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=rarely-run.ld");
    let is = |name, value| var(name).is_ok_and(|found| found == value);
    // GNU ld and lld read the script. A linker that someone has chosen, such as mold, may not.
    let has_own_linker = var("RUSTC_LINKER").is_ok()
        || var("CARGO_ENCODED_RUSTFLAGS").is_ok_and(|flags| flags.contains("-fuse-ld"));
    if is("PROFILE", "release") && is("CARGO_CFG_TARGET_OS", "linux") && !has_own_linker {
        println!("cargo::rustc-link-arg-bins=-T{}/rarely-run.ld", env!("CARGO_MANIFEST_DIR"));
    }
}
