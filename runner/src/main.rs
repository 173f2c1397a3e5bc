use clap::Parser;

/// Runs, tests, times and tunes programs from `latite lower`.
#[derive(Parser)]
#[command(version, max_term_width = 110)]
struct Runner {
    #[command(subcommand)]
    command: latite_runner::Command,
}

fn main() -> std::process::ExitCode {
    latite_runner::main(std::env::args_os(), |runner: Runner| runner.command.execute()).into()
}
