//! The report as one HTML file, with no script and nothing to fetch, so that it can be mailed.
//!
//! `maud` escapes whatever is put into the markup. Text that may hold a name from a request also goes
//! through [`Isolated`], so that it cannot reorder the text around it.

mod chart;
mod groups;
mod incidents;
mod isolated;
mod series;
mod summary;
mod table;
mod time_axis;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::builder::Report;
use super::tables;
use crate::admin::THEME;
use isolated::Isolated;

const STYLE: &str = include_str!("report.css");

pub fn render(report: &Report) -> String {
    let analysis = &report.analysis;
    let incidents = incidents::worst(analysis);
    let tables = tables::of_groups(analysis).into_iter().chain(tables::of_requests(analysis));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "streamgauge report" }
                style { (PreEscaped(THEME)) (PreEscaped(STYLE)) }
            }
            body {
                header { h1 { "streamgauge report" } p { (report.scope()) } }
                (summary::verdict(report, &incidents))
                @if analysis.requests > 0 {
                    (incidents::timeline(analysis, &incidents))
                    (summary::terms())
                    (incidents::details(analysis, &incidents))
                    (summary::findings(report))
                    (groups::charts(analysis))
                    @for table in tables { (table::render(&table)) }
                }
            }
        }
    };
    page.into_string()
}

fn section(title: &str, note: &str, content: Markup) -> Markup {
    html! {
        section {
            div.heading { h2 { (title) } p { (Isolated(note)) } }
            (content)
        }
    }
}
