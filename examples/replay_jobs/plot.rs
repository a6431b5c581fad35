//! Draws each team's use against its guarantee.

use std::cmp::Reverse;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;

use crate::teams::Team;

/// Told apart with any kind of colour vision (Okabe and Ito).
const USE: RGBColor = RGBColor(0, 114, 178);
const GUARANTEE: RGBColor = RGBColor(213, 94, 0);

const MAX_PANELS: usize = 48;
const COLUMNS: usize = 3;
const PANEL: (u32, u32) = (420, 220);
const HEADING: u32 = 70;

/// Use is averaged over this many equal periods, which keeps the file small for any log.
const PERIODS: u64 = 350;

/// The time that the panels cover, in seconds.
#[derive(Clone, Copy)]
struct Span {
    start: u64,
    period: u64,
    periods: u64,
}

/// An SVG picture with a panel for each team, or for those that used the most if they are many.
pub(crate) fn draw(title: &str, teams: &[Team<'_>]) -> Result<String> {
    let outcomes = teams.iter().flat_map(|team| &team.outcomes);
    let start = outcomes.map(|outcome| outcome.job.submit).min().unwrap_or(0);
    let ends = teams.iter().filter_map(|team| team.usage.last());
    let length = ends.map(|&(end, _)| end - start).fold(1, u64::max);
    let period = length.div_ceil(PERIODS);
    let span = Span { start, period, periods: length.div_ceil(period) };

    let mut shown: Vec<_> = teams.iter().collect();
    let mut title = title.to_owned();
    if teams.len() > MAX_PANELS {
        shown.sort_by_cached_key(|team| Reverse(mean_use(team, span).iter().sum::<f64>() as u64));
        shown.truncate(MAX_PANELS);
        title += &format!(": the {MAX_PANELS} of {} teams that used the most", teams.len());
    }
    let (rows, columns) = (shown.len().div_ceil(COLUMNS), shown.len().min(COLUMNS));
    let size = (PANEL.0 * columns.max(2) as u32, HEADING + PANEL.1 * rows as u32);
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        area.fill(&WHITE)?;
        let (heading, body) = area.split_vertically(HEADING);
        heading.draw(&Text::new(title, (20, 12), ("sans-serif", 22)))?;
        let keys = [
            (20, GUARANTEE, "guarantee".to_owned()),
            (160, USE, format!("use (mean over {period} s)")),
        ];
        for (x, colour, label) in keys {
            heading.draw(&PathElement::new([(x, 50), (x + 20, 50)], colour.stroke_width(2)))?;
            heading.draw(&Text::new(label, (x + 26, 44), ("sans-serif", 16)))?;
        }
        for (team, panel) in shown.iter().zip(body.split_evenly((rows, columns))) {
            draw_team(&panel, team, span)?;
        }
        area.present()?;
    }
    Ok(svg)
}

fn draw_team(area: &DrawingArea<SVGBackend<'_>, Shift>, team: &Team<'_>, span: Span) -> Result<()> {
    let (unit, seconds) = match span.period * span.periods {
        0..7_200 => ("seconds", 1.0),
        7_200..259_200 => ("hours", 3_600.0),
        _ => ("days", 86_400.0),
    };
    let x = |period: u64| (period * span.period) as f64 / seconds;
    let right = x(span.periods);
    let means = mean_use(team, span);
    let guarantee = team.guarantee.map(|processors| processors as f64);
    let top = means.iter().copied().chain(guarantee).fold(1.0, f64::max) * 1.1;
    let mut chart = ChartBuilder::on(area)
        .caption(format!("team {}", team.name), ("sans-serif", 16))
        .margin(10)
        .x_label_area_size(35)
        .y_label_area_size(50)
        .build_cartesian_2d(0.0..right, 0.0..top)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .label_style(("sans-serif", 13))
        .x_labels(7)
        .y_labels(5)
        .x_label_formatter(&short)
        .y_label_formatter(&short)
        .x_desc(format!("{unit} since the first job"))
        .y_desc("processors")
        .draw()?;
    let steps = (0..).zip(means).flat_map(|(at, mean)| [(x(at), mean), (x(at + 1), mean)]);
    chart.draw_series(LineSeries::new(steps, USE))?;
    if let Some(level) = guarantee {
        let line = [(0.0, level), (right, level)];
        chart.draw_series(LineSeries::new(line, GUARANTEE.stroke_width(2)))?;
    }
    Ok(())
}

fn short(value: &f64) -> String {
    ((value * 100.0).round() / 100.0).to_string()
}

/// The processors that the team held in each period, on average.
fn mean_use(team: &Team<'_>, span: Span) -> Vec<f64> {
    let mut means = vec![0.0; span.periods as usize];
    for pair in team.usage.windows(2).filter(|pair| pair[0].1 > 0) {
        let (from, to, held) = (pair[0].0 - span.start, pair[1].0 - span.start, pair[0].1);
        for at in from / span.period..to.div_ceil(span.period) {
            let overlap = to.min((at + 1) * span.period) - from.max(at * span.period);
            means[at as usize] += held as f64 * overlap as f64 / span.period as f64;
        }
    }
    means
}
