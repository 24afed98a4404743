//! Dictionary learning: atoms of which every row is a sparse sum.

mod coder;

use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

pub use coder::{Coder, Coding};

use super::ica::sign_of_largest;
use crate::kernels::{Panel, add_scaled, dot};
use crate::learner::{define_setters, implement_fit};
use crate::rows::{Block, Matrix, Pass, Rows, Shape};
use crate::{Error, Limits, Result, Stop, pool, random};

/// The rows per atom in the first sample. Each later sample is four times as large.
const FIRST_ROWS_PER_ATOM: usize = 32;
const UPDATE_SWEEPS: usize = 2;

/// Minimises half the squared error of the rows' codes plus `alpha` times the codes' summed sizes, over codes and
/// over atoms of length 1. The rows are not centred.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DictionaryLearning {
    /// The number of atoms: from 1 to 8192.
    pub atoms: usize,
    /// Finite and at least 0. More gives sparser codes.
    pub alpha: f64,
    /// Whether no code may be negative.
    pub positive_codes: bool,
    /// Whether no atom may hold a negative number.
    pub positive_atoms: bool,
    /// The most passes over all rows.
    pub steps: u32,
    /// The passes end once one removes less than this share of the cost. `None` is 1e-8 on few rows, and on many as
    /// much more as their sampling noise hides.
    pub tolerance: Option<f64>,
    /// Each first atom in turn. `None` takes random rows.
    pub start: Option<Vec<f64>>,
    /// Seeds the first atoms.
    pub seed: u64,
}

define_setters!(DictionaryLearning {
    with_atoms(atoms: usize),
    with_alpha(alpha: f64),
    with_positive_codes(positive_codes: bool),
    with_positive_atoms(positive_atoms: bool),
    with_steps(steps: u32),
    with_tolerance(tolerance: Option<f64>),
    with_start(start: Option<Vec<f64>>),
    with_seed(seed: u64),
});
implement_fit!(DictionaryLearning, impl Rows => Dictionary);

/// Learned atoms.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dictionary {
    /// The number of features.
    pub width: usize,
    /// Each atom in turn.
    pub atoms: Vec<f64>,
    /// The cost at each pass over all rows.
    pub costs: Vec<f64>,
    /// Why the passes ended.
    pub stop: Stop,
}

/// The pass that codes every row and sums what the atoms' update needs.
#[derive(Serialize, Deserialize)]
#[doc(hidden)]
pub struct CodeSums {
    coder: Coder,
}

/// What [`CodeSums`] adds up.
#[derive(Serialize, Deserialize)]
pub struct CodeMoments {
    cost: f64,
    /// The codes' products with each other.
    codes: Panel,
    /// The codes' products with the features.
    features: Panel,
}

impl Pass for CodeSums {
    const NAME: &'static str = "code-sums";
    type Statistics = CodeMoments;

    fn empty(&self, shape: Shape) -> CodeMoments {
        let atoms = self.coder.atoms();
        CodeMoments {
            cost: 0.0,
            codes: Panel::zeros(atoms, atoms),
            features: Panel::zeros(atoms, shape.feature_count()),
        }
    }

    fn add(&self, sums: &mut CodeMoments, block: Block<'_>) {
        self.coder.visit_codes(block.x, |row, features, code| {
            let weight = block.weight(row);
            if weight == 0.0 {
                return;
            }
            sums.cost += weight * (0.5 * dot(features, features) - code.gain);
            for (&atom, value) in code.atoms.iter().zip(&code.values) {
                add_scaled(sums.features.row_mut(atom), weight * value, features);
                let products = sums.codes.row_mut(atom);
                code.atoms.iter().zip(&code.values).for_each(|(&other, by)| products[other] += weight * value * by);
            }
        });
    }

    fn merge(&self, earlier: &mut CodeMoments, later: CodeMoments) {
        earlier.cost += later.cost;
        earlier.codes.add(&later.codes);
        earlier.features.add(&later.features);
    }

    fn grain(&self, _: Shape) -> usize {
        4 * self.coder.atoms()
    }
}

impl DictionaryLearning {
    /// Settings for this many atoms, with the other defaults.
    pub fn new(atoms: usize, alpha: f64) -> Self {
        Self {
            atoms,
            alpha,
            positive_codes: false,
            positive_atoms: false,
            steps: 1000,
            tolerance: None,
            start: None,
            seed: 0,
        }
    }

    /// An `alpha` that leaves a row its few strongest atoms: a fifth of the rows' typical length.
    pub fn usual_alpha(rows: &impl Rows) -> Result<f64> {
        let sample = rows.sample(1024)?.block().x.to_panel()?;
        Ok(0.2 * sample.as_faer().norm_l2() / (sample.rows().max(1) as f64).sqrt())
    }

    /// Alternates exact codes with updates of the atoms, first on growing samples and then on all rows.
    pub fn fit(&self, rows: &impl Rows) -> Result<Dictionary> {
        Error::unless((1..=coder::MOST_ATOMS).contains(&self.atoms), "n_components", "from 1 to 8192", self.atoms)?;
        pool::stage("learning atoms");
        let (shape, mut sampled) = (rows.shape(), FIRST_ROWS_PER_ATOM * self.atoms.max(32));
        let spares = rows.sample(sampled)?;
        let spares = spares.block().x.to_panel().map_err(|_| rows.explain_not_finite())?;
        if spares.rows() == 0 || shape.feature_count() == 0 {
            return Err(Error::NoRows);
        }
        let mut atoms = self.first_atoms(&spares)?;
        let tolerance = self.tolerance.unwrap_or((1e-9 * shape.row_count as f64).clamp(1e-8, 1e-5));
        let limits = Limits { max_iterations: self.steps, tolerance };
        while 2 * sampled <= shape.row_count {
            // A sample is worth fitting only as closely as it resembles the whole.
            let limits = Limits { tolerance: limits.tolerance.max(1.0 / sampled as f64), ..limits };
            self.descend(&rows.sample(sampled)?.as_memory(), &mut atoms, &spares, limits)?;
            sampled *= 4;
        }
        let (costs, stop) = self.descend(rows, &mut atoms, &spares, limits)?;
        if !self.positive_codes && self.start.is_none() {
            for atom in 0..self.atoms {
                let sign = sign_of_largest(atoms.row(atom).iter().copied());
                atoms.row_mut(atom).iter_mut().for_each(|value| *value *= sign);
            }
        }
        Ok(Dictionary { width: shape.feature_count(), atoms: atoms.to_vec(), costs, stop })
    }

    fn first_atoms(&self, rows: &Panel) -> Result<Panel> {
        let mut generator = random::generator(self.seed);
        let mut atoms =
            Panel::from_fn(self.atoms, rows.width(), |_, _| generator.sample::<f64, _>(StandardNormal).abs());
        let given = match &self.start {
            Some(start) => {
                let (holds, given) = (start.len() == self.atoms * rows.width(), format!("{} numbers", start.len()));
                Error::unless(holds, "dict_init", "of shape (n_components, n_features)", given)?;
                Matrix::row_major(start, self.atoms, rows.width()).to_panel()?
            }
            None => rows
                .picked(&rand::seq::index::sample(&mut generator, rows.rows(), self.atoms.min(rows.rows())).into_vec()),
        };
        for atom in 0..self.atoms {
            let fallback = atoms.row(atom).to_vec();
            self.point_along(atoms.row_mut(atom), &fallback);
            if atom < given.rows() {
                self.point_along(atoms.row_mut(atom), given.row(atom));
            }
        }
        Ok(atoms)
    }

    /// Makes `atom` the allowed unit vector nearest to `direction`, if there is one.
    fn point_along(&self, atom: &mut [f64], direction: &[f64]) {
        let allowed = || direction.iter().map(|&value| if self.positive_atoms { value.max(0.0) } else { value });
        let length = allowed().map(|value| value * value).sum::<f64>().sqrt();
        if length > 0.0 && length.is_finite() {
            atom.iter_mut().zip(allowed()).for_each(|(to, value)| *to = value / length);
        }
    }

    fn coder(&self, atoms: &Panel) -> Result<Coder> {
        Coder::new(atoms.view().into(), Coding::Lasso(self.alpha), self.positive_codes)
    }

    fn descend(&self, rows: &impl Rows, atoms: &mut Panel, spares: &Panel, limits: Limits) -> Result<(Vec<f64>, Stop)> {
        let (mut costs, mut gap) = (Vec::<f64>::new(), f64::INFINITY);
        // The last update, before momentum carried the atoms past it.
        let (mut settled, mut run) = (atoms.clone(), 0.0);
        for steps in 1..=limits.max_iterations {
            let sums = rows.run(&CodeSums { coder: self.coder(atoms)? })?;
            if !sums.cost.is_finite() {
                return Err(rows.explain_not_finite());
            }
            let gain = costs.last().map_or(f64::INFINITY, |last| last - sums.cost);
            if gain < 0.0 && run > 1.0 {
                (*atoms, run) = (settled.clone(), 0.0);
                continue;
            }
            costs.push(sums.cost);
            gap = gain / sums.cost.max(f64::MIN_POSITIVE);
            self.update(atoms, &sums);
            if gap <= limits.tolerance {
                return Ok((costs, Stop::Converged { steps }));
            }
            if self.replace_idle(atoms, &sums, spares)? {
                run = 0.0;
            }
            let earlier = std::mem::replace(&mut settled, atoms.clone());
            let momentum = run / (run + 2.0);
            for atom in 0..self.atoms {
                let ahead =
                    settled.row(atom).iter().zip(earlier.row(atom)).map(|(now, then)| now + momentum * (now - then));
                self.point_along(atoms.row_mut(atom), &ahead.collect::<Vec<_>>());
            }
            run += 1.0;
        }
        *atoms = settled;
        Ok((costs, Stop::StepLimit { steps: limits.max_iterations, gap }))
    }

    /// Fits each atom in turn to what the others leave, with the codes held still.
    fn update(&self, atoms: &mut Panel, sums: &CodeMoments) {
        for atom in (0..UPDATE_SWEEPS).flat_map(|_| 0..self.atoms) {
            let mut left = sums.features.row(atom).to_vec();
            for (other, &together) in sums.codes.row(atom).iter().enumerate() {
                if other != atom && together != 0.0 {
                    add_scaled(&mut left, -together, atoms.row(other));
                }
            }
            self.point_along(atoms.row_mut(atom), &left);
        }
    }

    /// Points atoms that no row uses at the worst coded of `spares`. False if there are none.
    fn replace_idle(&self, atoms: &mut Panel, sums: &CodeMoments, spares: &Panel) -> Result<bool> {
        let idle: Vec<usize> = (0..self.atoms).filter(|&atom| sums.codes.row(atom)[atom] == 0.0).collect();
        if idle.is_empty() {
            return Ok(false);
        }
        let mut residuals = Vec::new();
        self.coder(atoms)?.visit_codes(spares.view().into(), |_, features, code| {
            let mut residual = features.to_vec();
            code.atoms
                .iter()
                .zip(&code.values)
                .for_each(|(&atom, value)| add_scaled(&mut residual, -value, atoms.row(atom)));
            residuals.push((dot(&residual, &residual).sqrt(), residual));
        });
        residuals.retain(|(length, _)| *length > 1.001 * self.alpha);
        residuals.sort_by(|a, b| b.0.total_cmp(&a.0));
        idle.iter().zip(&residuals).for_each(|(&atom, worst)| self.point_along(atoms.row_mut(atom), &worst.1));
        Ok(!residuals.is_empty())
    }
}

impl Dictionary {
    /// Prepares to code rows. If `positive`, no code is negative.
    pub fn coder(&self, coding: Coding, positive: bool) -> Result<Coder> {
        let count = self.atoms.len().checked_div(self.width).unwrap_or(0);
        Coder::new(Matrix::row_major(&self.atoms[..count * self.width], count, self.width), coding, positive)
    }
}
