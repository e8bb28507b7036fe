fn main() {
    // These folders are embedded by macros, which cannot tell cargo that a file was added.
    for folder in ["library", "migrations", "templates", "fixtures/code-words", "fixtures/demo"] {
        println!("cargo::rerun-if-changed={folder}");
    }
    // The binary starts inside every sandbox. At a fixed address it has no pointers to patch, and all its copies share their pages.
    if std::env::var("TARGET").is_ok_and(|target| target.ends_with("linux-gnu")) {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
