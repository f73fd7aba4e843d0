//! `streamgauge check`

use std::path::PathBuf;
use std::process::ExitCode;

use super::serve::describe_routes;
use super::tell;
use crate::config::Config;

#[derive(clap::Args)]
pub struct Arguments {
    /// The YAML file to validate
    #[arg(long, short, value_name = "FILE")]
    config: PathBuf,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let config = Config::load(&arguments.config)?;
    tell(&format!(
        "{} is valid.\n\n{}",
        arguments.config.display(),
        describe_routes(&config, config.listen)
    ));
    Ok(ExitCode::SUCCESS)
}
