//! These folders are embedded in the binary, so a new file in one must cause a rebuild.

fn main() {
    println!("cargo::rerun-if-changed=regressions");
    println!("cargo::rerun-if-changed=hosts");
}
