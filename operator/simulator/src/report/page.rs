//! The report as one HTML page, which loads nothing else.

use itertools::Itertools;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{
    Report,
    chart::{self, Axis},
};
use crate::figures::{self, Waits};

const SLICES: usize = 200;
const HOUR: f64 = 3600.0;

impl Report<'_> {
    pub fn html(&self) -> String {
        let rows = self.rows();
        let plots = [
            ("Use over time", self.use_plot()),
            ("Mean wait by job size", self.wait_plot(|waits| waits.mean)),
            ("Longest wait by job size", self.wait_plot(|waits| waits.longest)),
        ];
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width";
                    title { "Berth: " (self.log_name) }
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body {
                    h1 { (self.log_name) }
                    p { (self.summary()) }
                    table {
                        tr { @for heading in &rows[0] { th { (heading) } } }
                        @for row in &rows[1..] {
                            tr { th { (row[0]) } @for cell in &row[1..] { td { (cell) } } }
                        }
                    }
                    @for (title, plot) in plots {
                        h2 { (title) }
                        p.legend {
                            @for (nth, it) in self.figures.iter().enumerate() { span class={ "s" (nth) } { (it.policy) } }
                        }
                        (plot)
                    }
                }
            }
        };
        page.into_string()
    }

    fn use_plot(&self) -> Markup {
        let seconds =
            self.schedules.iter().map(|it| figures::length(it, self.workload)).fold(0.0, f64::max);
        let percentages = |schedule| {
            let shares = figures::use_over_time(schedule, self.workload, seconds, SLICES);
            shares.into_iter().map(|share| share * 100.0).collect()
        };
        let (unit, title) =
            if seconds > 96.0 * HOUR { (24.0 * HOUR, "days") } else { (HOUR, "hours") };
        let [x, y] = [Axis::up_to(seconds / unit, title), Axis::up_to(100.0, "% of cores")];
        chart::lines(&self.schedules.iter().map(percentages).collect_vec(), seconds / unit, &x, &y)
    }

    fn wait_plot(&self, figure: fn(&Waits) -> f64) -> Markup {
        let sizes =
            self.schedules.iter().map(|it| figures::waits_by_size(it, self.workload)).collect_vec();
        let present = sizes[0].iter().positions(|waits| waits.jobs > 0).collect_vec();
        let hours = |sizes: &Vec<Waits>| {
            present.iter().map(|&size| figure(&sizes[size]) / HOUR).collect_vec()
        };
        let series = sizes.iter().map(hours).collect_vec();
        let largest = self.workload.jobs.iter().map(|job| u64::from(job.cores)).max().unwrap_or(1);
        let name = |&size: &usize| {
            let most = 1u64 << (2 * size);
            [most / 4 + 1, most.min(largest)].iter().dedup().join("–")
        };
        let y = Axis::up_to(series.iter().flatten().copied().fold(0.0, f64::max), "hours");
        chart::bars(&series, &present.iter().map(name).collect_vec(), "cores", &y)
    }
}
