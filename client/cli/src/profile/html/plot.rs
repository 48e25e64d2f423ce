//! The frame of a chart: its axes, and where values fall in it.

use maud::{Markup, html};

/// The room for the axes' labels: left, right, top and bottom.
const MARGINS: [f64; 4] = [52.0, 18.0, 22.0, 40.0];

pub struct Axis {
    pub title: &'static str,
    /// In ascending order. The first and the last are its ends.
    pub ticks: Vec<f64>,
    pub logarithmic: bool,
    pub show: fn(f64) -> String,
}

impl Axis {
    /// From zero to `end`, in quarters.
    pub fn linear(title: &'static str, end: f64, show: fn(f64) -> String) -> Axis {
        Axis { title, ticks: (0..=4).map(|quarter| f64::from(quarter) * end / 4.0).collect(), logarithmic: false, show }
    }

    /// Over the round numbers that span some positive values.
    pub fn decades(title: &'static str, values: impl Iterator<Item = f64>, show: fn(f64) -> String) -> Axis {
        let powers = values.map(|value| value.log10().clamp(-9.0, 18.0));
        let (low, high) = powers.fold((18.0, -9.0), |(low, high), power| (power.min(low), power.max(high)));
        // In half decades, for which 3 is near enough.
        let step = if high - low < 3.0 { 1 } else { 2 };
        let [low, high] = [low - 0.05, high + 0.05].map(|power| 2.0 * power / f64::from(step));
        let tick = |half: i32| 10_f64.powi(half.div_euclid(2)) * if half % 2 == 0 { 1.0 } else { 3.0 };
        let steps = low.floor() as i32..=high.ceil().max(low + 1.0) as i32;
        Axis { title, ticks: steps.map(|index| tick(index * step)).collect(), logarithmic: true, show }
    }

    pub fn ends(&self) -> [f64; 2] {
        [self.ticks[0], self.ticks[self.ticks.len() - 1]]
    }

    /// From 0 at one end to 1 at the other.
    fn fraction(&self, value: f64) -> f64 {
        let [first, last] = self.ends();
        let [first, last, value] = [first, last, value].map(|v| if self.logarithmic { v.ln() } else { v });
        ((value - first) / (last - first)).clamp(0.0, 1.0)
    }
}

pub struct Plot {
    pub size: [f64; 2],
    pub x: Axis,
    pub y: Axis,
}

impl Plot {
    pub fn place(&self, [x, y]: [f64; 2]) -> [f64; 2] {
        let ([left, right, top, bottom], [width, height]) = (MARGINS, self.size);
        let across = left + self.x.fraction(x) * (width - left - right);
        [across, height - bottom - self.y.fraction(y) * (height - top - bottom)].map(|at| (10.0 * at).round() / 10.0)
    }

    pub fn line(&self, class: &str, points: impl IntoIterator<Item = [f64; 2]>) -> Markup {
        let points = points.into_iter().map(|point| self.place(point));
        html! { polyline class=(class) points={ @for [x, y] in points { (x) "," (y) " " } } {} }
    }

    pub fn draw(&self, marks: Markup) -> Markup {
        let ([left, right], [low, high], [width, height]) = (self.x.ends(), self.y.ends(), self.size);
        html! {
            svg viewBox={ "0 0 " (width) " " (height) } role="img" aria-label={ (self.y.title) " by " (self.x.title) } {
                @for &tick in &self.y.ticks {
                    @let [x, y] = self.place([left, tick]);
                    (self.line("grid", [[left, tick], [right, tick]]))
                    text x=(x - 6.0) y=(y + 4.0) text-anchor="end" { ((self.y.show)(tick)) }
                }
                @for &tick in &self.x.ticks {
                    @let [x, y] = self.place([tick, low]);
                    (self.line("grid", [[tick, low], [tick, high]]))
                    text x=(x) y=(y + 16.0) text-anchor="middle" { ((self.x.show)(tick)) }
                }
                text x="0" y="11" { (self.y.title) }
                text x=((width + MARGINS[0] - MARGINS[1]) / 2.0) y=(height - 5.0) text-anchor="middle" { (self.x.title) }
                (marks)
            }
        }
    }
}
