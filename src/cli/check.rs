//! `streamgauge check`

use std::path::PathBuf;
use std::process::ExitCode;

use super::print_stderr;
use super::routes::describe_routes;
use crate::config::Config;

#[derive(clap::Args)]
pub struct Arguments {
    /// The YAML file to validate
    #[arg(long, short, value_name = "FILE")]
    config: PathBuf,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let config = Config::load(&arguments.config)?;
    print_stderr(&format!(
        "{} is valid.\n\n{}",
        arguments.config.display(),
        describe_routes(&config, config.listen)
    ));
    Ok(ExitCode::SUCCESS)
}
