//! The report as one HTML file, with no script and nothing to fetch, so that it can be mailed.

mod chart;
mod charts;
mod escape;

use super::builder::Report;
use super::findings::Finding;
use super::tables::{self, Table};
use crate::admin::THEME;
use crate::analysis::{Analysis, partition};
use crate::text;
use charts::TimeBins;
use escape::escape;

const STYLE: &str = include_str!("report.css");
/// The worst groups, which get charts.
const MAX_CHARTED_GROUPS: usize = 12;

pub fn render(report: &Report) -> String {
    let scope = escape(&report.scope());
    let findings = String::from_iter(report.findings.iter().map(finding));
    let group_tables = String::from_iter(tables::of_groups(&report.analysis).iter().map(table));
    let charts = charts(&report.analysis);
    let request_tables = String::from_iter(tables::of_requests(&report.analysis).iter().map(table));
    format!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>streamgauge report</title>
<style>{THEME}{STYLE}</style>
</head>
<body>
<header><h1>streamgauge report</h1><p>{scope}</p></header>
<section><div class="heading"><h2>Findings</h2></div><ul class="card findings">{findings}</ul></section>
{group_tables}{charts}{request_tables}</body>
</html>
"#
    )
}

fn finding(Finding { tone, group, text }: &Finding) -> String {
    let group =
        group.as_ref().map(|group| format!("<b>{}</b> ", escape(group))).unwrap_or_default();
    format!("<li data-tone=\"{}\">{group}{}</li>\n", text::name(*tone), escape(text))
}

fn section(title: &str, note: &str, content: &str) -> String {
    let (title, note) = (escape(title), escape(note));
    format!(
        "<section><div class=\"heading\"><h2>{title}</h2><p>{note}</p></div>\n{content}</section>\n"
    )
}

fn table(table: &Table) -> String {
    let align = |column| if table.numeric.contains(&column) { "number" } else { "text" };
    let header = table.header.iter().enumerate();
    let header = String::from_iter(
        header.map(|(at, name)| format!("<th class=\"{}\">{}</th>", align(at), escape(name))),
    );
    let rows = String::from_iter(table.rows.iter().map(|row| {
        let cells = row.iter().enumerate().map(|(at, cell)| {
            format!(
                "<td class=\"{} {}\">{}</td>",
                align(at),
                text::name(cell.tone),
                escape(&cell.text)
            )
        });
        format!("<tr>{}</tr>\n", String::from_iter(cells))
    }));
    let content =
        format!("<div class=\"card scrolls\"><table><tr>{header}</tr>\n{rows}</table></div>");
    section(table.title, &table.note, &content)
}

fn charts(analysis: &Analysis) -> String {
    let Some(bins) = TimeBins::of(analysis) else { return String::new() };
    let shown = analysis.rows.iter().filter(|row| analysis.period.contains(&row.start));
    let by_group = partition(shown, |row| row.group);
    let sections =
        analysis.worst_groups_first().into_iter().take(MAX_CHARTED_GROUPS).map(|group| {
            let rows = by_group.get(&group.id).map_or(&[][..], Vec::as_slice);
            let charts =
                String::from_iter(charts::of_rows(rows, &bins).iter().map(chart::Chart::render));
            let note = text::counted(group.counts.requests, "request");
            section(
                &group.key.title(),
                &note,
                &format!("<div class=\"card charts\">{charts}</div>"),
            )
        });
    sections.collect()
}
