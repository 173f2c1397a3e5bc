fn main() -> std::process::ExitCode {
    latite::cli::main(std::env::args_os()).into()
}
