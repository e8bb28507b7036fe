fn main() {
    // These folders are embedded by macros, which cannot tell cargo that a file was added.
    for folder in ["library", "migrations", "templates", "fixtures/code-words", "fixtures/demo"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
