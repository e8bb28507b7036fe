use std::error::Error;

/// All that decides what a unit does, and how a daemon and its workers talk.
const SOURCES: [&str; 3] = ["migrations", "src", "templates"];

fn main() -> Result<(), Box<dyn Error>> {
    // These folders are embedded by macros, which cannot tell cargo that a file was added.
    for folder in SOURCES.into_iter().chain(["docs", "library", "fixtures/code-words", "fixtures/demo"]) {
        println!("cargo::rerun-if-changed={folder}");
    }
    println!("cargo::rustc-env=HONE_BUILD={}+{}", std::env::var("CARGO_PKG_VERSION")?, &hash_of_sources()?[..12]);
    // The binary starts inside every sandbox. At a fixed address it has no pointers to patch, and all its copies share their pages.
    if std::env::var("TARGET").is_ok_and(|target| target.ends_with("linux-gnu")) {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    Ok(())
}

/// The same source gives the same hash on any machine, so a fleet may mix processors and compilers.
fn hash_of_sources() -> Result<String, Box<dyn Error>> {
    let mut hasher = blake3::Hasher::new();
    for folder in SOURCES {
        for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
            let entry = entry?;
            let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
            if entry.file_type().is_file() && !is_hidden {
                hasher.update(entry.path().as_os_str().as_encoded_bytes());
                hasher.update(&std::fs::read(entry.path())?);
            }
        }
    }
    Ok(hasher.finalize().to_hex().to_string())
}
