//! The chart of nodes against time.

use std::{collections::HashSet, ops::Range};

use anyhow::Result;
use berth_controller::count;
use berth_crds::hostlist::natural_order;
use itertools::Itertools;
use jiff::Timestamp;
use kube::ResourceExt;
use maud::{Markup, PreEscaped, html};
use plotters::{
    coord::{
        Shift,
        combinators::{BindKeyPoints, WithKeyPoints},
        types::RangedCoordi64,
    },
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};

use super::{
    bars::{self, Band, Bar, Kind},
    mirror::Snapshot,
    page::{View, link},
};
use crate::print::{Clock, cell};

/// In the chart's own pixels. The page scales it to fit.
const WIDTH: u32 = 1100;
const NAMES_WIDTH: u32 = 96;
const AXIS_HEIGHT: u32 = 24;
const LETTER_WIDTH: f64 = 6.6;
const LINE_HEIGHT: f64 = 12.0;

const INK: RGBColor = RGBColor(82, 94, 110);
const GRID: RGBColor = RGBColor(226, 231, 237);
const NOW: RGBColor = RGBColor(196, 48, 43);

/// For jobs, by user.
const HUES: [RGBColor; 6] = [
    RGBColor(42, 104, 176),
    RGBColor(23, 128, 122),
    RGBColor(106, 84, 178),
    RGBColor(58, 126, 64),
    RGBColor(160, 70, 128),
    RGBColor(34, 120, 158),
];

/// The distances between ticks, in minutes.
const TICKS: [i64; 9] = [1, 5, 15, 30, 60, 180, 360, 720, 1440];

struct Timeline<'a> {
    clock: &'a Clock,
    view: &'a View,
    shown: Range<i64>,
    row_height: f64,
}

pub fn draw(snapshot: &Snapshot, view: &View, clock: &Clock) -> Result<Markup> {
    let (now, ahead) =
        (clock.now.as_second(), view.seconds_ahead().unwrap_or_else(|| reach(snapshot, clock)));
    let (shown, extra) = (now - ahead / 6..now + ahead, unlisted_nodes(snapshot));
    let bands = bars::bands(snapshot, &extra, shown.clone(), now);
    let row_height = (560.0 / (snapshot.hosts.len() + extra.len()) as f64).clamp(3.0, 40.0).floor();
    let timeline = Timeline { clock, view, shown, row_height };
    let axis = timeline.axis()?;
    Ok(html! {
        .axis { (axis) }
        @for band in &bands {
            h3 { (band.title) " " small { (count(band.nodes.len(), "node")) } }
            (timeline.band(band)?)
        }
        @if bands.is_empty() { p.empty { "There are no nodes to show." } }
    })
}

/// Far enough to show how most of what is planned ends.
fn reach(snapshot: &Snapshot, clock: &Clock) -> i64 {
    let ends = snapshot.jobs.iter().filter(|job| !job.status.phase.is_final()).filter_map(|job| {
        let status = &job.status;
        status
            .reservation
            .as_ref()
            .and_then(|it| it.kept_until.as_ref())
            .or(status.deadline.as_ref())
    });
    let ends = ends.map(|end| clock.until(end.0)).sorted().collect_vec();
    let most = ends.get(ends.len() * 9 / 10).copied().unwrap_or(0);
    [1, 3, 6, 12, 24, 72]
        .map(|hours| hours * 3600)
        .into_iter()
        .find(|&it| it >= most)
        .unwrap_or(7 * 86_400)
}

/// The nodes of jobs, where the user may not list them or they are gone.
fn unlisted_nodes(snapshot: &Snapshot) -> Vec<String> {
    let mut known: HashSet<_> = snapshot.hosts.iter().map(|host| host.name.clone()).collect();
    let unfinished = snapshot.jobs.iter().filter(|job| !job.status.phase.is_final());
    let shares = unfinished.flat_map(|job| {
        let promised = job.status.reservation.iter().flat_map(|it| it.allocation.clone());
        job.gangs()
            .filter(|gang| gang.phase.is_active())
            .flat_map(|gang| gang.allocation)
            .chain(promised)
    });
    let new = shares
        .map(|share| share.node)
        .filter(|node| !known.contains(node) && known.insert(node.clone()));
    new.sorted_by(|a, b| natural_order(a).cmp(&natural_order(b))).collect()
}

impl Timeline<'_> {
    /// With ticks on round times of the user's clock.
    fn time_axis(&self) -> WithKeyPoints<RangedCoordi64> {
        let Range { start, end } = self.shown;
        let step = TICKS
            .map(|minutes| minutes * 60)
            .into_iter()
            .find(|step| (end - start) / step <= 14)
            .unwrap_or(7 * 86_400);
        let offset = i64::from(self.clock.zone.to_offset(self.clock.now).seconds());
        let first = start + step - (start + offset).rem_euclid(step);
        (start..end).with_key_points((first..end).step_by(step as usize).collect())
    }

    fn axis(&self) -> Result<Markup> {
        let label = |second: &i64| {
            let time =
                self.clock.zone.to_datetime(Timestamp::from_second(*second).unwrap_or_default());
            time.strftime(if time.hour() == 0 && time.minute() == 0 { "%a %-d" } else { "%H:%M" })
                .to_string()
        };
        svg(AXIS_HEIGHT, |area| {
            let mut chart = ChartBuilder::on(area)
                .margin_left(NAMES_WIDTH)
                .top_x_label_area_size(AXIS_HEIGHT - 1)
                .build_cartesian_2d(self.time_axis(), 0..1)?;
            Ok(chart
                .configure_mesh()
                .disable_mesh()
                .axis_style(INK)
                .label_style(font(INK))
                .x_label_formatter(&label)
                .draw()?)
        })
    }

    /// The picture, and over it a link for each job.
    fn band(&self, band: &Band) -> Result<Markup> {
        let (rows, mut links) = (band.nodes.len() as f64, Vec::new());
        let height = (rows * self.row_height).max(LINE_HEIGHT) as u32 + 1;
        let picture = svg(height, |area| {
            let mut chart = ChartBuilder::on(area)
                .margin_left(NAMES_WIDTH)
                .build_cartesian_2d(self.time_axis(), rows..0.0)?;
            chart
                .configure_mesh()
                .disable_y_mesh()
                .disable_axes()
                .bold_line_style(GRID)
                .light_line_style(TRANSPARENT)
                .draw()?;
            let every = (LINE_HEIGHT / self.row_height).ceil() as usize;
            for (row, name) in band.nodes.iter().enumerate().step_by(every) {
                let (x, top) = chart.backend_coord(&(self.shown.start, row as f64));
                let y = top + (self.row_height.max(LINE_HEIGHT) / 2.0) as i32;
                area.draw_text(
                    &tail(name, 13),
                    &font(INK).pos(Pos::new(HPos::Right, VPos::Center)),
                    (x - 6, y),
                )?;
            }
            for bar in &band.bars {
                let corners = [(bar.time.start, bar.rows.start), (bar.time.end, bar.rows.end)]
                    .map(|it| chart.backend_coord(&it));
                links.push((bar, self.bar(area, bar, corners)?));
            }
            let now = self.clock.now.as_second();
            Ok(chart.draw_series([PathElement::new([(now, 0.0), (now, rows)], NOW)]).map(drop)?)
        })?;
        Ok(html! {
            .band {
                (picture)
                svg.links viewBox={"0 0 " (WIDTH) " " (height)} {
                    @for (bar, [(x, y), (right, bottom)]) in links {
                        rect x=(x) y=(y) width=(right - x) height=(bottom - y) data-kind=(bar.kind.name()) data-job=[bar.job.map(link)] {
                            title { (bar.kind.name()) ": " (bar.job.map_or(bar.label.into(), |job| job.name_any())) }
                        }
                    }
                }
            }
        })
    }

    /// Returns its corners as drawn.
    fn bar(
        &self,
        area: &Area,
        bar: &Bar,
        [(x, y), (right, bottom)]: [(i32, i32); 2],
    ) -> Result<[(i32, i32); 2]> {
        // A gap tells neighbours apart, and the least job still shows.
        let corners =
            [(x, y), ((right - 1).max(x + 1), (bottom - i32::from(bottom - y > 3)).max(y + 1))];
        let owner =
            bar.job.map(|job| cell(job.spec.user.as_ref().or(job.metadata.namespace.as_ref())));
        let hue = HUES[berth_controller::digest(owner) as usize % HUES.len()];
        let (fill, text) = match bar.kind {
            _ if bar.job.is_some_and(|job| !self.view.wants(job)) => (GRID.mix(0.7), None),
            Kind::Down => (RGBColor(120, 128, 138).mix(0.3), Some(INK)),
            Kind::Reserved => (RGBColor(240, 196, 25).mix(0.3), Some(INK)),
            Kind::Maintenance => (RGBColor(224, 108, 32).mix(0.35), Some(RGBColor(120, 52, 8))),
            Kind::Finished => (RGBColor(190, 198, 207).mix(1.0), Some(INK)),
            Kind::Running => (hue.mix(1.0), Some(WHITE)),
            Kind::Promised => (hue.mix(0.22), Some(hue)),
        };
        area.draw(&Rectangle::new(corners, fill.filled()))?;
        let letters = (f64::from(right - x - 8) / LETTER_WIDTH) as usize;
        if let Some(colour) = text.filter(|_| letters >= 4 && f64::from(bottom - y) >= LINE_HEIGHT)
        {
            let label = String::from_iter(bar.label.chars().take(letters));
            area.draw_text(
                &label,
                &font(colour).pos(Pos::new(HPos::Left, VPos::Center)),
                (x + 5, (y + bottom) / 2),
            )?;
        }
        Ok(corners)
    }
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Down => "down",
            Self::Reserved => "reserved",
            Self::Maintenance => "maintenance",
            Self::Finished => "finished",
            Self::Running => "running",
            Self::Promised => "promised",
        }
    }
}

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

/// The chart library escapes all text.
fn svg(height: u32, draw: impl FnOnce(&Area) -> Result<()>) -> Result<Markup> {
    let mut text = String::new();
    let area = SVGBackend::with_string(&mut text, (WIDTH, height)).into_drawing_area();
    draw(&area)?;
    area.present()?;
    drop(area);
    Ok(PreEscaped(text))
}

fn font(colour: RGBColor) -> TextStyle<'static> {
    ("sans-serif", 14).into_font().color(&colour)
}

/// Nodes' names differ at their ends.
fn tail(name: &str, letters: usize) -> String {
    let short = name.split('.').next().unwrap_or(name);
    match short.chars().count().saturating_sub(letters) {
        0 => short.into(),
        excess => "…".chars().chain(short.chars().skip(excess + 1)).collect(),
    }
}
