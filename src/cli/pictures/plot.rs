//! `compare --svg`: a row of line charts for each variant, then a bar chart of each column.
//!
//! Series are those of each variant's first seed, because a mean over seeds would hide a
//! sudden collapse or recovery. Series whose names end in the same word, their
//! unit, share a chart. Charts of one unit share their axes, so variants compare down the page.

use std::path::Path;
use std::time::Duration;

use plotters::coord::Shift;
use plotters::coord::ranged1d::{AsRangedCoord, ValueFormatter};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use seedfall_contract::text::duration;
use seedfall_harness::text::format_measurement;
use seedfall_harness::{Comparison, Error, write_file};
use seedfall_kernel::Sample;

use crate::cli::terminal::sanitize_line;

const PANEL_WIDTH: u32 = 560;
const CHART_WIDTH: u32 = 370;
const CHART_HEIGHT: u32 = 150;
const ROW_HEIGHT: u32 = 24;
const MARGIN: u32 = 14;
/// The approximate width of a character.
const CHARACTER_WIDTH: u32 = 7;
const FONT: &str = "sans-serif";
const TEXT_COLOUR: RGBColor = RGBColor(31, 41, 55);
const GRID_COLOUR: RGBColor = RGBColor(229, 231, 235);
/// The Okabe-Ito palette, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];
/// A longer series keeps the lowest and the highest point of each of this many chunks.
const CHUNK_COUNT: usize = 500;
/// A positive series that spans more than this factor gets a logarithmic axis.
const MAX_LINEAR_RATIO: f64 = 300.0;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type DrawResult = Result<(), DrawingAreaErrorKind<std::io::Error>>;
/// Simulated seconds and a value.
type Point = (f64, f64);

/// The series of one unit, which make a column of charts.
struct SeriesGroup {
    unit: &'static str,
    names: Vec<&'static str>,
    /// By variant, and then by name.
    lines: Vec<Vec<Vec<Point>>>,
}

impl SeriesGroup {
    fn list(comparison: &Comparison) -> Vec<SeriesGroup> {
        let reports = &comparison.report.scenarios;
        let mut groups: Vec<SeriesGroup> = Vec::new();
        for Sample { name, .. } in reports.iter().flat_map(|report| &report.samples) {
            let unit = name.rsplit_once('_').map_or(*name, |(_, last)| last);
            match groups.iter_mut().find(|it| it.unit == unit) {
                Some(group) if group.names.contains(name) => {}
                Some(group) => group.names.push(name),
                None => groups.push(SeriesGroup {
                    unit,
                    names: vec![name],
                    lines: Vec::new(),
                }),
            }
        }
        for SeriesGroup { names, lines, .. } in &mut groups {
            let extract_lines = |samples| {
                names
                    .iter()
                    .map(|name| extract_points(samples, name))
                    .collect()
            };
            lines.extend(reports.iter().map(|report| extract_lines(&report.samples)));
        }
        groups
    }

    fn iter_points(&self) -> impl Iterator<Item = Point> {
        self.lines.iter().flatten().flatten().copied()
    }

    fn format_value(&self, value: f64) -> String {
        match self.unit {
            "us" if value >= 0.0 => duration::format(Duration::from_micros(value.round() as u64)),
            _ => format_measurement(value),
        }
    }
}

pub fn write_plot(path: &Path, title: &str, comparison: &Comparison) -> Result<(), Error> {
    let mut svg = String::new();
    draw_plot(&mut svg, title, comparison)
        .map_err(|cause| Error::new(format!("cannot draw {}: {cause}", path.display())))?;
    write_file(path, |out| out.write_all(svg.as_bytes()))
}

fn draw_plot(svg: &mut String, title: &str, comparison: &Comparison) -> DrawResult {
    let groups = SeriesGroup::list(comparison);
    let variants = comparison.rows.len() as u32;
    let bar_rows = comparison.columns.len().div_ceil(2);
    let heading_height = 3 * ROW_HEIGHT;
    let bars_height = bar_rows as u32 * (variants + 2) * ROW_HEIGHT;
    let legend_height =
        (groups.iter().map(|it| it.names.len() as u32).max()).map_or(0, |names| names * ROW_HEIGHT);
    let charts_height = variants * CHART_HEIGHT * u32::from(!groups.is_empty());
    let size = (
        (2 * PANEL_WIDTH).max(groups.len() as u32 * CHART_WIDTH),
        heading_height + legend_height + charts_height + bars_height,
    );
    let page = SVGBackend::with_string(svg, size).into_drawing_area();
    page.fill(&WHITE)?;
    let (heading, body) = page.split_vertically(heading_height);
    let (series, bars) = body.split_vertically(legend_height + charts_height);
    let report = &comparison.report;
    let seeds = report.scenarios.iter().map(|it| it.totals.runs).min();
    let mut method = format!("Bars: means per run. Seeds: {}.", seeds.unwrap_or(0));
    if !groups.is_empty() {
        let seed = report.start;
        method = format!("Lines: seed {seed}, by simulated seconds. {method}");
        draw_series(&series, legend_height, &groups, comparison)?;
    }
    draw_label(&heading, title, 24, (MARGIN, ROW_HEIGHT))?;
    draw_label(&heading, &method, 15, (MARGIN, 2 * ROW_HEIGHT))?;
    let panels = bars.split_evenly((bar_rows, 2));
    for (panel, column) in panels.iter().zip(&comparison.columns) {
        draw_bars(panel, column, comparison)?;
    }
    page.present()
}

/// The library escapes markup, but not the characters that XML forbids.
fn draw_label(area: &Area, text: &str, size: u32, (x, y): (u32, u32)) -> DrawResult {
    let style = (FONT, size).into_font().color(&TEXT_COLOUR);
    let style = style.pos(Pos::new(HPos::Left, VPos::Center));
    area.draw_text(&sanitize_line(text), &style, (x as i32, y as i32))
}

fn get_series_colour(series: usize) -> RGBColor {
    COLOURS[series % COLOURS.len()]
}

/// A row for each variant: its name, a bar from zero, and the value that the table has.
fn draw_bars(panel: &Area, column: &str, comparison: &Comparison) -> DrawResult {
    let rows = &comparison.rows;
    let means = rows.iter().map(|(_, metrics)| metrics.get(column).copied());
    let (low, high) = compute_range(means.clone().flatten().chain([0.0]));
    let max_name_length = rows.iter().map(|(name, _)| name.chars().count()).max();
    let left =
        (2 * MARGIN + CHARACTER_WIDTH * max_name_length.unwrap_or(0) as u32).min(PANEL_WIDTH / 2);
    let max_bar_width = f64::from(PANEL_WIDTH - left - 12 * CHARACTER_WIDTH);
    let get_x = |value: f64| {
        left + (max_bar_width * (value - low) / (high - low).max(f64::MIN_POSITIVE)) as u32
    };
    draw_label(panel, column, 18, (MARGIN, ROW_HEIGHT))?;
    for (index, ((name, _), mean)) in rows.iter().zip(means).enumerate() {
        let (y, value) = ((index as u32 + 2) * ROW_HEIGHT, mean.unwrap_or(0.0));
        let (from, to) = (get_x(value.min(0.0)), get_x(value.max(0.0)) + 1);
        let corners = [(from as i32, y as i32 - 8), (to as i32, y as i32 + 8)];
        panel.draw(&Rectangle::new(corners, get_series_colour(0).filled()))?;
        draw_label(panel, name, 15, (MARGIN, y))?;
        let value_text = mean.map_or("not measured".to_owned(), format_measurement);
        draw_label(panel, &value_text, 15, (to + CHARACTER_WIDTH, y))?;
    }
    Ok(())
}

/// A column for each group, under its legend, and a row for each variant.
fn draw_series(
    area: &Area,
    legend_height: u32,
    groups: &[SeriesGroup],
    comparison: &Comparison,
) -> DrawResult {
    let times = groups
        .iter()
        .flat_map(SeriesGroup::iter_points)
        .map(|it| it.0);
    let (_, end) = compute_range(times.chain([1e-3]));
    for (column, group) in area.split_evenly((1, groups.len())).iter().zip(groups) {
        let (low, high) = compute_range(group.iter_points().map(|it| it.1));
        let is_logarithmic = low > 0.0 && high / low > MAX_LINEAR_RATIO;
        let (legend, charts) = column.split_vertically(legend_height);
        draw_legend(
            &legend,
            group,
            if is_logarithmic { " (log scale)" } else { "" },
        )?;
        let panels = charts.split_evenly((group.lines.len(), 1));
        for (panel, lines) in panels.iter().zip(&group.lines) {
            if is_logarithmic {
                let values = (low / 2.0..high * 2.0).log_scale();
                draw_lines(panel, group, end, values, lines)?;
            } else {
                let values = low.min(0.0)..(high * 1.1).max(1.0);
                draw_lines(panel, group, end, values, lines)?;
            }
        }
    }
    for (row, (variant, _)) in (0..).zip(&comparison.rows) {
        let y = legend_height + row * CHART_HEIGHT + MARGIN;
        draw_label(area, variant, 18, (MARGIN, y))?;
    }
    Ok(())
}

fn draw_lines<Y>(
    panel: &Area,
    group: &SeriesGroup,
    end: f64,
    values: Y,
    lines: &[Vec<Point>],
) -> DrawResult
where
    Y: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
{
    let mut chart = ChartBuilder::on(panel)
        .margin_right(MARGIN)
        .margin_top(2 * MARGIN)
        .x_label_area_size(ROW_HEIGHT)
        .y_label_area_size(10 * CHARACTER_WIDTH)
        .build_cartesian_2d(0.0..end, values)?;
    chart
        .configure_mesh()
        .label_style((FONT, 14).into_font().color(&TEXT_COLOUR))
        .x_labels(6)
        .x_label_formatter(&|it| format_measurement(*it))
        .y_labels(5)
        .y_label_formatter(&|it| group.format_value(*it))
        .max_light_lines(0)
        .bold_line_style(GRID_COLOUR)
        .axis_style(GRID_COLOUR)
        .draw()?;
    for (index, line) in lines.iter().enumerate() {
        let style = ShapeStyle {
            filled: true,
            ..get_series_colour(index).stroke_width(2)
        };
        let dot_size = if line.len() == 1 { 3 } else { 0 };
        chart.draw_series(LineSeries::new(line.iter().copied(), style).point_size(dot_size))?;
    }
    Ok(())
}

/// The colours and names of a group's series, above its charts, where they cover no line.
fn draw_legend(area: &Area, group: &SeriesGroup, suffix: &str) -> DrawResult {
    let x = 10 * CHARACTER_WIDTH;
    for (index, name) in group.names.iter().enumerate() {
        let y = index as u32 * ROW_HEIGHT + ROW_HEIGHT / 2;
        let corners = [(x as i32, y as i32 - 2), (x as i32 + 18, y as i32 + 2)];
        area.draw(&Rectangle::new(corners, get_series_colour(index).filled()))?;
        draw_label(area, &format!("{name}{suffix}"), 15, (x + 24, y))?;
    }
    Ok(())
}

/// Returns one series, downsampled so that its local extremes remain.
fn extract_points(samples: &[Sample], name: &str) -> Vec<Point> {
    let series: Vec<_> = samples.iter().filter(|it| it.name == name).collect();
    let mut points = Vec::new();
    for chunk in series.chunks(series.len().div_ceil(CHUNK_COUNT).max(1)) {
        let extremes = [
            chunk.iter().min_by_key(|it| it.value),
            chunk.iter().max_by_key(|it| it.value),
        ];
        let mut extremes: Vec<_> = extremes.into_iter().flatten().collect();
        extremes.sort_by_key(|it| it.time);
        extremes.dedup();
        points.extend(
            extremes
                .iter()
                .map(|it| (it.time.0 as f64 / 1e6, it.value as f64)),
        );
    }
    points
}

fn compute_range(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let widen = |(low, high): (f64, f64), value: f64| (low.min(value), high.max(value));
    values.fold((f64::INFINITY, f64::NEG_INFINITY), widen)
}

#[cfg(test)]
mod tests {
    use seedfall_contract::Time;
    use seedfall_harness::{Overrides, Registry, Sweep};

    use super::*;

    fn create_series(
        name: &'static str,
        value: impl Fn(i64) -> i64,
    ) -> impl Iterator<Item = Sample> {
        (0..20_000).map(move |at| Sample {
            name,
            time: Time(at as u64 * 1000),
            value: value(at),
        })
    }

    #[test]
    fn downsampling_keeps_a_spike() {
        let samples: Vec<_> = create_series("a", |at| i64::from(at == 12_345)).collect();
        let points = extract_points(&samples, "a");
        assert!(points.len() <= 2 * CHUNK_COUNT && points.contains(&(12.345, 1.0)));
    }

    #[test]
    #[cfg(feature = "store")]
    fn each_unit_gets_a_column_and_names_stay_text() {
        let overrides = Overrides {
            set: vec!["duration=10ms".parse().unwrap()],
            ..Overrides::default()
        };
        // The whole built-in registry would double the build time of these unit tests.
        let mut registry = Registry::new();
        crate::builtin::ring::register(&mut registry);
        registry.scenario("ring", include_str!("../../../scenarios/token-ring.toml"));
        let ring = registry.load("ring", &overrides).unwrap();
        let mut comparison = Comparison::run(vec![ring; 2], Sweep::default(), &mut |_| {}).unwrap();
        comparison.rows[1].0 = "<b>&\u{1}".to_owned();
        for (report, scale) in comparison.report.scenarios.iter_mut().zip([1, 9]) {
            report.samples = (create_series("p50_us", |at| 1 + at * scale))
                .chain(create_series("p99_us", |at| 2 + at * scale))
                .chain(create_series("locks", |at| at % 5000 * scale))
                .chain(create_series("nothing", |_| 0).take(1))
                .collect();
        }
        let mut svg = String::new();
        draw_plot(&mut svg, "title", &comparison).unwrap();
        for expected in [
            "p99_us (log scale)",
            "\n10ms\n",
            "locks",
            "violations",
            "&lt;b&gt;&amp;\u{fffd}",
        ] {
            assert!(svg.contains(expected), "{expected}");
        }
        let units: Vec<_> = SeriesGroup::list(&comparison)
            .iter()
            .map(|it| it.unit)
            .collect();
        assert_eq!(units, ["us", "locks", "nothing"]);
        assert!(!svg.contains("<b>") && !svg.contains("NaN"));
    }
}
