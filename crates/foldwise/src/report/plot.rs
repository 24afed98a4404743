//! Marks between two axes.
//!
//! Plotting crates write SVG of a fixed size with fixed colours, whose text shrinks with it on a phone. Here the SVG
//! holds only paths and stretches to its box, labels are HTML placed by percentage, and the style sheet has the colours.

use serde::Serialize;

use super::axis::Axis;

pub type Point = (f64, f64);

/// The number of inks that the style sheet has for series. Each has its own dashes too.
const SERIES: usize = 8;

/// The style sheet's class for a series.
pub fn series(index: usize) -> String {
    format!("s{}", index % SERIES)
}

#[derive(Serialize)]
pub struct Plot {
    x: Axis,
    y: Axis,
    marks: Vec<Mark>,
    labels: Vec<(f64, f64, String)>,
    /// Each entry's classes and words.
    legend: Vec<(String, String)>,
    /// The width over the height, for a plot that must not be stretched.
    aspect_ratio: Option<f64>,
}

#[derive(Serialize)]
struct Mark {
    classes: String,
    path: String,
    opacity: Option<f64>,
}

impl Plot {
    pub fn new(x: Axis, y: Axis) -> Self {
        Self { x, y, marks: Vec::new(), labels: Vec::new(), legend: Vec::new(), aspect_ratio: None }
    }

    pub fn with_aspect_ratio(self, ratio: f64) -> Self {
        Self { aspect_ratio: Some((100.0 * ratio).round() / 100.0), ..self }
    }

    pub fn has_marks(&self) -> bool {
        !self.marks.is_empty()
    }

    fn path(&self, points: impl IntoIterator<Item = Point>) -> String {
        let step =
            |(index, (x, y))| format!("{}{} {}", if index == 0 { 'M' } else { 'L' }, self.x.place(x), self.y.place(y));
        points.into_iter().enumerate().map(step).collect()
    }

    fn mark(&mut self, kind: &str, ink: &str, path: String, opacity: Option<f64>) -> &mut Self {
        self.marks.extend((!path.is_empty()).then(|| Mark { classes: format!("{kind} {ink}"), path, opacity }));
        self
    }

    pub fn line(&mut self, ink: &str, points: impl IntoIterator<Item = Point>) -> &mut Self {
        self.mark("line", ink, self.path(points), None)
    }

    /// Separate thin lines.
    pub fn segments(&mut self, ink: &str, ends: impl IntoIterator<Item = [Point; 2]>) -> &mut Self {
        self.mark("segments", ink, ends.into_iter().map(|ends| self.path(ends)).collect(), None)
    }

    /// The area between two curves.
    pub fn band(&mut self, ink: &str, lower: Vec<Point>, upper: Vec<Point>) -> &mut Self {
        self.mark("band", ink, self.path(lower.into_iter().chain(upper.into_iter().rev())), None)
    }

    /// The round caps of lines of no length, since circles would stretch with the plot.
    pub fn dots(&mut self, ink: &str, points: impl IntoIterator<Item = Point>) -> &mut Self {
        self.mark("dots", ink, points.into_iter().map(|point| self.path([point]) + "h.01").collect(), None)
    }

    /// Rectangles, each by two opposite corners.
    pub fn boxes(&mut self, ink: &str, opacity: f64, corners: impl IntoIterator<Item = [Point; 2]>) -> &mut Self {
        let outline = |[from, (x, y)]: [Point; 2]| {
            format!("{}H{}V{}H{}z", self.path([from]), self.x.place(x), self.y.place(y), self.x.place(from.0))
        };
        self.mark("boxes", ink, corners.into_iter().map(outline).collect(), Some((100.0 * opacity).round() / 100.0))
    }

    /// Text that is centred on a point.
    pub fn label(&mut self, (x, y): Point, text: String) -> &mut Self {
        self.labels.push((self.x.place(x).clamp(0.0, 100.0), self.y.place(y).clamp(0.0, 100.0), text));
        self
    }

    /// Names the latest mark in the legend.
    pub fn named(&mut self, name: impl Into<String>) -> &mut Self {
        self.legend.extend(self.marks.last().map(|mark| (mark.classes.clone(), name.into())));
        self
    }
}
