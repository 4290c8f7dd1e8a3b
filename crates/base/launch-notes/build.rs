fn main() {
    println!("cargo::rustc-check-cfg=cfg(preloaded)");
}
