//! Draws the ratios to nginx as an SVG.

pub struct Row {
    pub name: &'static str,
    pub figure: &'static str,
    pub ours: f64,
    pub haproxy: f64,
}

const WIDTH: usize = 760;
const LEFT: usize = 280;
const TOP: usize = 44;
const ROW: usize = 46;
const LONGEST_BAR: f64 = 360.0;

pub fn draw(rows: &[Row]) -> String {
    let scale = LONGEST_BAR / rows.iter().map(|row| row.ours.max(row.haproxy)).fold(1.0, f64::max);
    let (height, nginx) = (TOP + ROW * rows.len(), LEFT as f64 + scale);
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="#fff"/>
<text x="12" y="24" font-size="14" font-weight="bold">Relative to nginx; less is better</text>
<text x="{nginx:.0}" y="24" text-anchor="middle">nginx = 1</text>
<path d="M{nginx:.0} 30V{height}" stroke="#999" stroke-dasharray="3 3"/>
"##
    );
    for (index, Row { name, figure, ours, haproxy }) in rows.iter().enumerate() {
        let (top, what) = (TOP + ROW * index, figure.split(',').next().unwrap_or_default());
        svg += &format!("<text x=\"12\" y=\"{}\" font-weight=\"bold\">{what}</text>\n", top + 11);
        svg += &format!("<text x=\"12\" y=\"{}\" fill=\"#555\">{name}</text>\n", top + 27);
        for (y, ratio, who, fill) in
            [(top, ours, "streamgauge", "#1f66c9"), (top + 16, haproxy, "HAProxy", "#c3c9d1")]
        {
            let (length, label) = (ratio * scale, LEFT as f64 + ratio * scale + 6.0);
            svg += &format!(
                "<rect x=\"{LEFT}\" y=\"{y}\" width=\"{length:.0}\" height=\"14\" fill=\"{fill}\"/>\n"
            );
            svg += &format!(
                "<text x=\"{label:.0}\" y=\"{}\" stroke=\"#fff\" stroke-width=\"4\" paint-order=\"stroke\">{ratio:.2} {who}</text>\n",
                y + 11
            );
        }
    }
    svg + "</svg>\n"
}
