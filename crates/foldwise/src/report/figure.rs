//! Figures, and those whose labels are users' text: bars and tables, which wrap as the page narrows.

use serde::Serialize;

use super::axis::Axis;
use super::plot::Plot;

/// The most rows in a table, which bounds the size of the page.
const MOST_ROWS: usize = 400;
/// The most letters of one name in a label that may join several.
pub const LONGEST_PART: usize = 32;

#[derive(Serialize)]
pub struct Figure {
    title: String,
    caption: String,
    /// The style sheet's class for its width.
    width: &'static str,
    #[serde(flatten)]
    body: Body,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Body {
    Plot(Box<Plot>),
    Bars(Bars),
    Grid(Grid),
    Notes(Vec<String>),
}

impl Figure {
    pub fn new(title: impl Into<String>, body: impl Into<Body>) -> Self {
        Self { title: title.into(), caption: String::new(), width: "", body: body.into() }
    }

    pub fn notes(sentences: Vec<String>) -> Self {
        Self::new("", Body::Notes(sentences)).wide()
    }

    pub fn caption(self, caption: impl Into<String>) -> Self {
        Self { caption: caption.into(), ..self }
    }

    pub fn append_caption(self, sentence: Option<&str>) -> Self {
        let caption = format!("{} {}", self.caption, sentence.unwrap_or_default());
        self.caption(caption.trim())
    }

    /// Gives it the page's whole width.
    pub fn wide(self) -> Self {
        Self { width: "wide", ..self }
    }

    /// Gives it two columns of the page, if the page has several.
    pub fn double_width(self) -> Self {
        Self { width: "double", ..self }
    }

    pub fn has_content(&self) -> bool {
        match &self.body {
            Body::Plot(plot) => plot.has_marks(),
            Body::Bars(bars) => !bars.rows.is_empty(),
            Body::Grid(grid) => !grid.rows.is_empty(),
            Body::Notes(notes) => !notes.is_empty(),
        }
    }
}

/// One labelled amount.
pub struct Bar {
    pub label: String,
    pub value: f64,
    /// With an interval, the value is drawn as a dot on it.
    pub interval: Option<(f64, f64)>,
    /// Another amount, which is drawn as a mark across the bar.
    pub reference: Option<f64>,
    /// The value as it is to be read.
    pub text: String,
}

impl Bar {
    pub fn new(label: impl Into<String>, value: f64, text: String) -> Self {
        Self { label: label.into(), value, interval: None, reference: None, text }
    }
}

/// Bars whose values and intervals have become places along their track.
#[derive(Serialize)]
pub struct Bars {
    origin: f64,
    rows: Vec<PlacedBar>,
}

#[derive(Serialize)]
struct PlacedBar {
    label: String,
    text: String,
    span: (f64, f64),
    dot: Option<f64>,
    reference: Option<f64>,
    below: bool,
}

impl Bars {
    /// Bars that start at 0.
    pub fn new(bars: impl IntoIterator<Item = Bar>) -> Self {
        Self::around(0.0, [], bars)
    }

    /// Bars that start at `origin`, on a scale that also reaches the values `reach`, so that figures can share it.
    pub fn around(origin: f64, reach: impl IntoIterator<Item = f64>, bars: impl IntoIterator<Item = Bar>) -> Self {
        let bars: Vec<Bar> = bars.into_iter().take(MOST_ROWS).collect();
        let span = |bar: &Bar| bar.interval.unwrap_or((bar.value.min(origin), bar.value.max(origin)));
        let ends = bars.iter().flat_map(|bar| <[f64; 2]>::from(span(bar)).into_iter().chain(bar.reference));
        let axis = Axis::exact("", ends.chain([origin]).chain(reach));
        let place = |bar: Bar| PlacedBar {
            span: (axis.place(span(&bar).0), axis.place(span(&bar).1)),
            dot: bar.interval.map(|_| axis.place(bar.value)),
            reference: bar.reference.map(|reference| axis.place(reference)),
            below: bar.value < origin,
            label: bar.label,
            text: bar.text,
        };
        Self { origin: axis.place(origin), rows: bars.into_iter().map(place).collect() }
    }
}

/// A table.
#[derive(Serialize)]
pub struct Grid {
    /// An `l` or an `r` for each column. The last stands for any further ones.
    alignments: &'static str,
    header: Vec<String>,
    rows: Vec<Vec<Cell>>,
    left_out: usize,
}

#[derive(Serialize)]
pub struct Cell {
    pub text: String,
    /// The strength of its background in percent, with a sign for its hue.
    pub shade: i8,
}

impl Cell {
    /// `strength` runs from -1 to 1.
    pub fn shaded(text: String, strength: f64) -> Self {
        Self { text, shade: (100.0 * strength.clamp(-1.0, 1.0)) as i8 }
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self { text, shade: 0 }
    }
}

impl Grid {
    pub fn new<Row: IntoIterator<Item: Into<Cell>>>(
        alignments: &'static str,
        header: impl IntoIterator<Item: Into<String>>,
        rows: impl IntoIterator<Item = Row>,
    ) -> Self {
        let mut rows = rows.into_iter();
        Self {
            alignments,
            header: header.into_iter().map(Into::into).collect(),
            rows: rows.by_ref().take(MOST_ROWS).map(|row| row.into_iter().map(Into::into).collect()).collect(),
            left_out: rows.count(),
        }
    }
}

impl From<Plot> for Body {
    fn from(plot: Plot) -> Self {
        Self::Plot(plot.into())
    }
}

impl From<Bars> for Body {
    fn from(bars: Bars) -> Self {
        Self::Bars(bars)
    }
}

impl From<Grid> for Body {
    fn from(grid: Grid) -> Self {
        Self::Grid(grid)
    }
}
