//! Line charts, as SVG.

use maud::{Markup, html};

const WIDTH: f64 = 560.0;
const HEIGHT: f64 = 260.0;
/// The room for the axes' labels: left, right, top and bottom.
const MARGINS: [f64; 4] = [72.0, 24.0, 12.0, 28.0];
/// Okabe and Ito's, which stay apart for colour-blind readers.
const COLOURS: [&str; 6] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"];

pub struct Line {
    pub name: String,
    /// Lines with the same number have the same colour.
    pub colour: usize,
    pub dashed: bool,
    pub points: Vec<[f64; 2]>,
}

pub struct Axis {
    pub logarithmic: bool,
    pub show: fn(f64) -> String,
}

impl Axis {
    /// Round values that span the data.
    fn ticks(&self, values: impl Iterator<Item = f64> + Clone) -> Vec<f64> {
        let most = values.clone().fold(1e-3, f64::max);
        if self.logarithmic {
            let first = values.fold(most, f64::min).max(1e-3).log10().floor() as i32;
            return (first..=(most.log10().ceil() as i32).max(first + 1)).map(|power| 10_f64.powi(power)).collect();
        }
        let unit = 10_f64.powf((most / 5.0).log10().floor());
        let step = [1.0, 2.0, 5.0].map(|n| n * unit).into_iter().find(|step| most / step <= 5.0).unwrap_or(10.0 * unit);
        (0..=(most / step).ceil() as u32).map(|n| f64::from(n) * step).collect()
    }

    /// From 0 at the first tick to 1 at the last.
    fn place(&self, ticks: &[f64], value: f64) -> f64 {
        let [first, last, value] =
            [ticks[0], ticks[ticks.len() - 1], value.max(ticks[0])].map(|v| if self.logarithmic { v.ln() } else { v });
        (value - first) / (last - first)
    }
}

pub fn draw(title: &str, x: &Axis, y: &Axis, mut lines: Vec<Line>) -> Markup {
    lines.retain(|line| !line.points.is_empty());
    let values = |axis: usize| lines.iter().flat_map(move |line| line.points.iter().map(move |point| point[axis]));
    let (x_ticks, y_ticks, [left, right, top, bottom]) = (x.ticks(values(0)), y.ticks(values(1)), MARGINS);
    let across = |value| (left + x.place(&x_ticks, value) * (WIDTH - left - right)).round();
    let down = |value| (HEIGHT - bottom - y.place(&y_ticks, value) * (HEIGHT - top - bottom)).round();
    let colour = |line: &Line| COLOURS[line.colour % COLOURS.len()];
    html! {
        @if !lines.is_empty() {
            figure {
                figcaption { (title) }
                svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label=(title) {
                    @for &tick in &y_ticks {
                        line.grid x1=(left) x2=(WIDTH - right) y1=(down(tick)) y2=(down(tick)) {}
                        text x=(left - 6.0) y=(down(tick) + 4.0) text-anchor="end" { ((y.show)(tick)) }
                    }
                    @for &tick in &x_ticks {
                        text x=(across(tick)) y=(HEIGHT - 8.0) text-anchor="middle" { ((x.show)(tick)) }
                    }
                    @for line in &lines {
                        polyline.dashed[line.dashed] stroke=(colour(line))
                            points={ @for &[x, y] in &line.points { (across(x)) "," (down(y)) " " } } {}
                    }
                }
                @for line in &lines {
                    span.key { span.dashed[line.dashed] style={ "border-color:" (colour(line)) } {} (line.name) }
                }
            }
        }
    }
}
