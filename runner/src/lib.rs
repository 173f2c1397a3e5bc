//! Internal to latite: the commands that need only the runtime. `latite` and `latite-runner` both have them.

mod arguments;
mod bench;
mod devices;
mod profile;
mod run;
mod statistics;
mod terminal;
mod tune;

pub use arguments::{DeviceArguments, about, find_target, open_program};
pub use bench::time_runs;
pub use statistics::print_statistics;
pub use terminal::{Failure, Result, main, note, say};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a program on tensors from files
    Run(run::Run),
    /// Time a program, from inputs on the host to outputs on the host
    Bench(bench::Bench),
    /// Time each kernel's variants on this device, and rewrite the program to prefer the fastest
    Tune(tune::Tune),
    /// List the Vulkan devices
    Devices(devices::Devices),
}

impl Command {
    pub fn execute(self) -> Result<()> {
        match self {
            Self::Run(command) => command.execute(),
            Self::Bench(command) => command.execute(),
            Self::Tune(command) => command.execute(),
            Self::Devices(command) => command.execute(),
        }
    }
}
