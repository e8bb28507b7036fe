fn main() -> std::process::ExitCode {
    hone::main()
}
