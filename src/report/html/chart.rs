//! Draws a chart as inline SVG. Its x axis is a row of bins of equal width.

use super::escape::escape;

const WIDTH: f64 = 400.0;
const HEIGHT: f64 = 170.0;
// The edges of the area that the data is drawn in.
const LEFT: f64 = 52.0;
const RIGHT: f64 = WIDTH - 20.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = HEIGHT - 22.0;
const Y_INTERVALS: f64 = 4.0;

pub struct Chart {
    pub title: String,
    pub mark: Mark,
    /// The name of each bin.
    pub bins: Vec<String>,
    pub series: Vec<Series>,
    pub format: Box<dyn Fn(f64) -> String>,
    /// Where the split is, counted in bins.
    pub split: Option<f64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    Lines,
    StackedBars,
}

pub struct Series {
    pub name: &'static str,
    /// The CSS class that colours it.
    pub class: &'static str,
    /// One for each bin.
    pub values: Vec<Option<f64>>,
}

/// The smallest of 1, 2, 5, 10, 20 and so on that is `value` or more.
pub fn round_step(value: f64) -> f64 {
    let magnitude = 10_f64.powf(value.max(1.0).log10().floor());
    let steps = [1.0, 2.0, 5.0].map(|digit| digit * magnitude);
    steps.into_iter().find(|step| *step >= value).unwrap_or(10.0 * magnitude)
}

impl Chart {
    pub fn render(&self) -> String {
        let highest = (0..self.bins.len()).map(|bin| self.height_of(bin)).fold(0.0, f64::max);
        let step = round_step(highest / Y_INTERVALS);
        let intervals = (highest / step).ceil().max(1.0);
        let y = |value: f64| BOTTOM - (BOTTOM - TOP) * value / (intervals * step);

        let mut svg = String::new();
        for value in (0..=intervals as u32).map(|tick| f64::from(tick) * step) {
            let (y, label) =
                (y(value), if value == 0.0 { "0".into() } else { (self.format)(value) });
            svg += &format!(
                r#"<path class="grid" d="M{LEFT} {y:.1}H{RIGHT}"/><text class="y" x="{}" y="{y:.1}">{label}</text>"#,
                LEFT - 6.0
            );
        }
        svg += &self.x_labels();
        svg += &match self.mark {
            Mark::Lines => self.series.iter().map(|series| self.line(series, y)).collect(),
            Mark::StackedBars => self.bars(y),
        };
        if let Some(x) = self.split.map(|split| self.x(split)) {
            svg += &format!(r#"<path class="split" d="M{x:.1} {TOP}V{BOTTOM}"/>"#);
        }
        svg.extend((0..self.bins.len()).map(|bin| self.tooltip(bin)));

        let legend = self
            .series
            .iter()
            .map(|Series { name, class, .. }| format!(r#"<span class="{class}">{name}</span>"#));
        let (title, legend) = (escape(&self.title), String::from_iter(legend));
        format!(
            "<figure><figcaption><b>{title}</b>{legend}</figcaption>\
             <svg viewBox=\"0 0 {WIDTH} {HEIGHT}\" role=\"img\" aria-label=\"{title}\">{svg}</svg></figure>\n"
        )
    }

    fn height_of(&self, bin: usize) -> f64 {
        let values = self.series.iter().filter_map(|series| series.values[bin]);
        if self.mark == Mark::StackedBars { values.sum() } else { values.fold(0.0, f64::max) }
    }

    fn bin_width(&self) -> f64 {
        (RIGHT - LEFT) / self.bins.len() as f64
    }

    fn x(&self, bins: f64) -> f64 {
        LEFT + bins * self.bin_width()
    }

    /// As many as fit.
    fn x_labels(&self) -> String {
        let longest = self.bins.iter().map(|name| name.chars().count()).max().unwrap_or(0);
        let step = ((longest + 3) as f64 * 6.5 / self.bin_width()).ceil() as usize;
        let label = |(bin, name): (usize, &String)| {
            format!(
                r#"<text x="{:.1}" y="{}">{}</text>"#,
                self.x(bin as f64 + 0.5),
                HEIGHT - 6.0,
                escape(name)
            )
        };
        self.bins.iter().enumerate().step_by(step.max(1)).map(label).collect()
    }

    /// It breaks at a bin with no value. Each part begins with a dot, so a lone value shows.
    fn line(&self, series: &Series, y: impl Fn(f64) -> f64) -> String {
        let mut path = String::new();
        for (bin, value) in series.values.iter().enumerate() {
            let Some(value) = value else { continue };
            let point = format!("{:.1} {:.1}", self.x(bin as f64 + 0.5), y(*value));
            let continues = bin > 0 && series.values[bin - 1].is_some();
            path += &if continues { format!("L{point}") } else { format!("M{point}h0") };
        }
        format!(r#"<path class="line {}" d="{path}"/>"#, series.class)
    }

    fn bars(&self, y: impl Fn(f64) -> f64) -> String {
        let (mut svg, mut bases) = (String::new(), vec![0.0; self.bins.len()]);
        for series in &self.series {
            let mut path = String::new();
            for (bin, (value, base)) in series.values.iter().zip(&mut bases).enumerate() {
                let Some(value) = value.filter(|value| *value > 0.0) else { continue };
                let (left, right) = (self.x(bin as f64 + 0.1), self.x(bin as f64 + 0.9));
                path += &format!(
                    "M{left:.1} {:.1}V{:.1}H{right:.1}V{0:.1}z",
                    y(*base),
                    y(*base + value)
                );
                *base += value;
            }
            svg += &format!(r#"<path class="bar {}" d="{path}"/>"#, series.class);
        }
        svg
    }

    fn tooltip(&self, bin: usize) -> String {
        let value = |series: &Series| {
            Some(format!("\n{}: {}", series.name, (self.format)(series.values[bin]?)))
        };
        format!(
            r#"<rect x="{:.1}" y="{TOP}" width="{:.1}" height="{}"><title>{}{}</title></rect>"#,
            self.x(bin as f64),
            self.bin_width(),
            BOTTOM - TOP,
            escape(&self.bins[bin]),
            String::from_iter(self.series.iter().filter_map(value)),
        )
    }
}
