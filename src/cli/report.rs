//! `streamgauge report`

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use super::{ignore_closed_pipe, print_stderr, table, time_argument};
use crate::config::{NonZeroDuration, Slo};
use crate::report::{GroupBy, Options, Report, ReportBuilder, html, log, tables};

#[derive(clap::Args)]
#[command(after_help = "A TIME is an RFC 3339 time, a date (in UTC), or an age such as 7d.")]
pub struct Arguments {
    /// Request logs, plain or gzipped; `-` is stdin
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Group by route, class, model, prompt_tokens, cache, upstream_addr or any label
    #[arg(long, value_name = "KEYS", value_delimiter = ',', default_value = "route,model")]
    by: Vec<String>,
    /// Leave out the requests before this
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<SystemTime>,
    /// Leave out the requests from this on
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<SystemTime>,
    /// Compare the requests before this with those after it
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    split: Option<SystemTime>,
    /// Grade the requests against a threshold, such as ttft=1s; may be repeated
    #[arg(long, value_name = "NAME=DURATION", value_delimiter = ',', value_parser = parse_slo)]
    slo: Vec<(Slo, Duration)>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Also write the report, with charts, as one HTML file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

fn parse_time(text: &str) -> Result<SystemTime, String> {
    time_argument::parse(text, SystemTime::now())
}

fn parse_slo(text: &str) -> Result<(Slo, Duration), String> {
    let (name, threshold) = text.split_once('=').ok_or("write it like `ttft=1s`")?;
    let slo = name
        .trim()
        .parse()
        .map_err(|_| "the SLOs are ttft, time_to_answer, tpot, max_gap and duration")?;
    let NonZeroDuration(threshold) = threshold.trim().parse()?;
    Ok((slo, threshold))
}

impl Arguments {
    fn options(&self) -> anyhow::Result<Options> {
        let mut options = Options {
            since: self.since,
            until: self.until,
            split: self.split,
            ..Options::default()
        };
        ensure!(
            self.since.zip(self.until).is_none_or(|(since, until)| since < until),
            "--since must be before --until"
        );
        for name in self.by.iter().map(|name| name.trim()).filter(|name| !name.is_empty()) {
            let by = GroupBy::from(name);
            if !options.by.contains(&by) {
                options.by.push(by);
            }
        }
        ensure!(!options.by.is_empty(), "--by: name something to group by, such as `route`");
        options.slos.extend(self.slo.iter().map(|(slo, threshold)| (*slo, Some(*threshold))));
        Ok(options)
    }
}

pub fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    if let Some(path) = &arguments.html {
        ensure_no_log(path)?;
    }
    let report = build(&arguments.files, arguments.options()?)?;
    if let Some(path) = &arguments.html {
        fs::write(path, html::render(&report))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    let text = if arguments.json {
        serde_json::to_string_pretty(&report)? + "\n"
    } else {
        render(&report)
    };
    ignore_closed_pipe(io::stdout().write_all(text.as_bytes()))
        .context("cannot print the report")?;
    Ok(ExitCode::SUCCESS)
}

/// `--html *.jsonl`, with the output's name forgotten, must not overwrite the first log.
fn ensure_no_log(output: &Path) -> anyhow::Result<()> {
    const BYTES_TO_CHECK: u64 = 1 << 20;
    let file = output.is_file().then(|| File::open(output).ok()).flatten();
    let start = file.and_then(|file| log::read(file.take(BYTES_TO_CHECK), drop).ok());
    let has_records = start.is_some_and(|start| start.records > 0);
    ensure!(!has_records, "--html: {} is a request log. Name the file to write", output.display());
    Ok(())
}

fn build(files: &[PathBuf], options: Options) -> anyhow::Result<Report> {
    let progress = progress_bar(files)?;
    let (mut builder, mut faults, mut records) = (ReportBuilder::new(options), Vec::new(), 0);
    for path in files {
        let (name, summary) = if path == Path::new("-") {
            ensure!(!io::stdin().is_terminal(), "`-` reads stdin, but nothing is piped into it");
            ("stdin".to_owned(), builder.read(progress.wrap_read(io::stdin())))
        } else {
            let summary = File::open(path).and_then(|file| builder.read(progress.wrap_read(file)));
            (path.display().to_string(), summary)
        };
        let summary = summary.with_context(|| format!("cannot read {name}"))?;
        let no_record = || "no line is a record of a request log, which is JSON in UTF-8".into();
        let fault = summary.damage.or((summary.records == 0).then(no_record));
        faults.extend(fault.map(|fault| table::printable(&format!("{name}: {fault}"))));
        records += summary.records;
    }
    ensure!(records > 0, "{}", faults.join("\n"));
    for fault in faults {
        progress.suspend(|| print_stderr(&format!("warning: {fault}\n")));
    }
    progress.set_message("computing");
    builder.finish()
}

/// It is drawn only on a terminal, and is cleared when it is dropped.
fn progress_bar(files: &[PathBuf]) -> anyhow::Result<ProgressBar> {
    let size = |path: &PathBuf| {
        fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|metadata| metadata.len())
    };
    let (bar, template) = match files.iter().map(size).sum() {
        Some(total) => {
            (ProgressBar::new(total), "{bar:40} {bytes}/{total_bytes}, {eta} left {msg}")
        }
        None => (ProgressBar::no_length(), "{spinner} {bytes} read {msg}"),
    };
    Ok(bar.with_style(ProgressStyle::with_template(template)?))
}

/// The findings come last, where a terminal still shows them.
fn render(report: &Report) -> String {
    let mut text = table::wrap(&report.scope()) + "\n";
    for section in tables::of_groups(report).into_iter().chain(tables::of_requests(report)) {
        let rows = section
            .rows
            .iter()
            .map(|row| row.iter().map(|cell| table::printable(&cell.text)).collect());
        let rows = Vec::from_iter([section.header].into_iter().chain(rows));
        text += &format!("\n{}\n{}", section.title, table::render(&rows, section.numeric));
        if !section.note.is_empty() {
            text += &format!("  {}\n", section.note);
        }
    }
    text += if report.findings.is_empty() { "" } else { "\nFindings\n" };
    for finding in &report.findings {
        let finding = table::wrap(&table::printable(&finding.to_string()));
        text += &format!("  - {}\n", finding.replace('\n', "\n    "));
    }
    text
}
