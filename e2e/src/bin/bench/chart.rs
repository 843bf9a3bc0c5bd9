//! The gains, as an SVG bar chart on a logarithmic scale.

use std::fmt::{self, Display};

const LABEL_WIDTH: f64 = 330.0;
const DECADE_WIDTH: f64 = 170.0;
const ROW_HEIGHT: usize = 22;
const GRID: [f64; 7] = [1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0];

pub struct Bar {
    pub label: &'static str,
    pub gain: f64,
    pub caption: String,
}

pub struct Chart(pub Vec<Bar>);

impl Display for Chart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let x = |gain: f64| (LABEL_WIDTH + DECADE_WIDTH * gain.clamp(1.0, 200.0).log10()).round();
        let bottom = ROW_HEIGHT * (self.0.len() + 1) + 8;
        let (width, height) = (x(200.0) + 50.0, bottom + ROW_HEIGHT);
        writeln!(
            f,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/>
<text x="{LABEL_WIDTH}" y="16" font-weight="bold">Times better than Apache ZooKeeper</text>"#
        )?;
        for line in GRID {
            let (x, below) = (x(line), bottom + 14);
            writeln!(f, r#"<path d="M{x} {ROW_HEIGHT}V{bottom}" stroke="gainsboro"/>"#)?;
            writeln!(f, r#"<text x="{x}" y="{below}" text-anchor="middle">{line}x</text>"#)?;
        }
        for (Bar { label, gain, caption }, row) in self.0.iter().zip(1..) {
            let (y, end) = (ROW_HEIGHT * row + 14, x(*gain));
            writeln!(
                f,
                r#"<text x="{LABEL_WIDTH}" y="{y}" dx="-8" dy="4" text-anchor="end">{label}</text>
<path d="M{LABEL_WIDTH} {y}H{end}" stroke="steelblue" stroke-width="14"/>
<text x="{end}" y="{y}" dx="5" dy="4">{caption}</text>"#
            )?;
        }
        writeln!(f, "</svg>")
    }
}
