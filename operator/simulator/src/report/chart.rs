//! Plots, as inline SVG. A series takes its colour from the class `s0` or `s1`.

use itertools::Itertools;
use maud::{Markup, html};

const WIDTH: f64 = 880.0;
const HEIGHT: f64 = 240.0;

/// An axis from 0 to a round number.
pub struct Axis {
    title: &'static str,
    step: f64,
    end: f64,
}

impl Axis {
    pub fn up_to(most: f64, title: &'static str) -> Self {
        let rough = if most > 0.0 { most / 6.0 } else { 1.0 };
        let power = 10f64.powf(rough.log10().floor());
        let step =
            [1.0, 2.0, 5.0].into_iter().find(|it| it * power >= rough).unwrap_or(10.0) * power;
        Self { title, step, end: (most / step).ceil().max(1.0) * step }
    }

    fn share(&self, value: f64) -> f64 {
        value / self.end
    }

    /// Each tick's share of the axis, and its label.
    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let decimals = (-self.step.log10().floor()).max(0.0) as usize;
        let values =
            (0..=(self.end / self.step).round() as u32).map(|nth| f64::from(nth) * self.step);
        values.map(move |value| (self.share(value), format!("{value:.decimals$}")))
    }
}

/// Each series has evenly spaced values, from 0 to `length` on the x axis.
pub fn lines(series: &[Vec<f64>], length: f64, x: &Axis, y: &Axis) -> Markup {
    let points = |values: &[f64]| {
        let point = |(nth, &value): (usize, &f64)| {
            let at = (nth as f64 + 0.5) / values.len() as f64 * length;
            format!("{:.1},{:.1}", x.share(at) * WIDTH, (1.0 - y.share(value)) * HEIGHT)
        };
        values.iter().enumerate().map(point).join(" ")
    };
    let marks = html! {
        @for (nth, values) in series.iter().enumerate().rev() {
            polyline class={ "s" (nth) } points=(points(values)) {}
        }
    };
    frame(x.title, x.ticks(), y, marks)
}

/// Each series has a value for each group.
pub fn bars(series: &[Vec<f64>], groups: &[String], x_title: &str, y: &Axis) -> Markup {
    let group_width = WIDTH / groups.len() as f64;
    let width = (group_width * 0.7 / series.len() as f64).min(48.0);
    let middle = |group: usize| (group as f64 + 0.5) * group_width;
    let marks = html! {
        @for (nth, values) in series.iter().enumerate() {
            @for (group, &value) in values.iter().enumerate() {
                @let left = middle(group) + (nth as f64 - series.len() as f64 / 2.0) * width;
                @let height = y.share(value) * HEIGHT;
                rect class={ "s" (nth) } x=(left) y=(HEIGHT - height) width=(width - 2.0) height=(height) {
                    title { (format!("{value:.2} {}", y.title)) }
                }
            }
        }
    };
    let ticks = groups.iter().enumerate().map(|(nth, name)| (middle(nth) / WIDTH, name.clone()));
    frame(x_title, ticks, y, marks)
}

fn frame(
    x_title: &str,
    x_ticks: impl Iterator<Item = (f64, String)>,
    y: &Axis,
    marks: Markup,
) -> Markup {
    html! {
        svg role="img" aria-label={ (y.title) " by " (x_title) } viewBox={ "-56 -28 " (WIDTH + 80.0) " " (HEIGHT + 76.0) } {
            text x="-48" y="-14" { (y.title) }
            @for (share, label) in y.ticks() {
                @let level = (1.0 - share) * HEIGHT;
                line x2=(WIDTH) y1=(level) y2=(level) {}
                text x="-8" y=(level + 4.0) text-anchor="end" { (label) }
            }
            @for (share, label) in x_ticks {
                text x=(share * WIDTH) y=(HEIGHT + 18.0) text-anchor="middle" { (label) }
            }
            text x=(WIDTH / 2.0) y=(HEIGHT + 40.0) text-anchor="middle" { (x_title) }
            (marks)
        }
    }
}
