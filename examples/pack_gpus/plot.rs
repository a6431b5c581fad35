//! Draws GPU allocation against arrived demand.

use std::collections::BTreeMap;

use anyhow::Result;
use plotters::prelude::*;

/// Told apart with any kind of colour vision (Okabe and Ito).
const COLOURS: [RGBColor; 3] = [RGBColor(0, 114, 178), RGBColor(213, 94, 0), RGBColor(0, 158, 115)];

/// An SVG picture with a line for each named curve.
pub(crate) fn draw(title: &str, curves: &[(&str, BTreeMap<u64, f64>)]) -> Result<String> {
    let last = curves.iter().filter_map(|(_, curve)| curve.keys().next_back()).max();
    let right = last.map_or(100, |&last| last.max(100)) as f64;
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, (800, 560)).into_drawing_area();
        area.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&area)
            .caption(title, ("sans-serif", 22))
            .margin(20)
            .x_label_area_size(45)
            .y_label_area_size(55)
            .build_cartesian_2d(0.0..right, 0.0..100.0)?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .label_style(("sans-serif", 16))
            .x_labels(15)
            .x_label_formatter(&|percent| format!("{percent:.0}"))
            .y_label_formatter(&|percent| format!("{percent:.0}"))
            .x_desc("GPU demand arrived (% of the cluster)")
            .y_desc("GPUs allocated (%)")
            .draw()?;
        for ((name, curve), colour) in curves.iter().zip(COLOURS.iter().cycle()) {
            let style = colour.stroke_width(2);
            let points = curve.iter().map(|(&arrived, &allocated)| (arrived as f64, allocated));
            let line = chart.draw_series(LineSeries::new(points, style))?;
            line.label(*name).legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
        }
        chart
            .configure_series_labels()
            .position(SeriesLabelPosition::LowerRight)
            .label_font(("sans-serif", 16))
            .background_style(WHITE)
            .border_style(BLACK)
            .draw()?;
        area.present()?;
    }
    Ok(svg)
}
