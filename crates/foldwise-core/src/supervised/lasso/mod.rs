//! The lasso and the elastic net, along a path of strengths.

mod active_set;
mod factor;
mod working_set;

use faer::Mat;
use rayon::prelude::*;

pub(super) use active_set::{ActiveSet, Bowl, Shrinkage};

use super::Linear;
use super::columns::Columns;
use crate::kernels::dot;
use crate::learner::{define_setters, implement_fit, implement_predict};
use crate::rows::Split;
use crate::rows::{Block, CrossProducts, FoldMoments, Memory, Moments, OwnedBlock, Rows};
use crate::{Error, Limits, Result, Stop, pool};

/// Minimises half the weighted mean squared error plus
/// `strength * (l1_ratio * sum(|w|) + (1 - l1_ratio) / 2 * sum(w^2))`. The intercept is not penalised.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ElasticNet {
    /// The weight of the penalty in [`Self::fit`]: finite and at least 0. Default 1.
    pub strength: f64,
    /// From 0 for ridge to 1, the default, for the lasso.
    pub l1_ratio: f64,
    /// Whether to fit an intercept. The default is true.
    pub intercept: bool,
    /// Whether to allow no negative coefficient. The default is false.
    pub positive: bool,
    /// The tolerance bounds each feature's breach of the optimality conditions, as a correlation with the target.
    pub limits: Limits,
}

define_setters!(ElasticNet {
    with_strength(strength: f64),
    with_l1_ratio(l1_ratio: f64),
    with_intercept(intercept: bool),
    with_positive(positive: bool),
    with_limits(limits: Limits),
});
implement_fit!(ElasticNet, Memory => ElasticNetModel);

impl Default for ElasticNet {
    fn default() -> Self {
        Self {
            strength: 1.0,
            l1_ratio: 1.0,
            intercept: true,
            positive: false,
            limits: Limits { max_iterations: 1000, tolerance: 1e-9 },
        }
    }
}

/// A fitted [`ElasticNet`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ElasticNetModel {
    /// The coefficients and the intercept.
    pub linear: Linear,
    /// A bound on how far the objective is above its minimum.
    pub duality_gap: f64,
    /// Why the fit ended.
    pub stop: Stop,
}

implement_predict!(ElasticNetModel.linear => f64);

/// The fit at one strength.
#[derive(Clone, Debug)]
pub struct PathPoint {
    /// The features in use, with their coefficients.
    pub used: Vec<(usize, f64)>,
    /// The intercept.
    pub intercept: f64,
    /// The weighted mean squared error on the held-out rows, or NaN if there are none.
    pub held_out_error: f64,
    /// A bound on how far the objective is above its minimum.
    pub duality_gap: f64,
    /// Why the search ended.
    pub stop: Stop,
}

impl PathPoint {
    /// This fit as a model of `width` features.
    pub fn to_model(&self, width: usize) -> ElasticNetModel {
        let mut coefficients = vec![0.0; width];
        self.used.iter().for_each(|&(feature, value)| coefficients[feature] = value);
        let linear = Linear { coefficients, intercepts: vec![self.intercept] };
        ElasticNetModel { linear, duality_gap: self.duality_gap, stop: self.stop }
    }
}

/// The [`ElasticNet`] fits of the first target at each strength, best given in descending order. Each coefficient
/// is multiplied by its scale in the penalty, so a scale of 0 leaves it free. `limits` defaults to [`ElasticNet`]'s.
pub fn elastic_net_path(
    moments: &Moments,
    l1_ratio: f64,
    strengths: &[f64],
    scales: &[f64],
    limits: Option<Limits>,
) -> Result<Vec<ElasticNetModel>> {
    let default = ElasticNet::default();
    let net = ElasticNet { l1_ratio, limits: limits.unwrap_or(default.limits), ..default };
    net.check(strengths)?;
    let path = net.path_on_moments(moments, 0, strengths, scales, None)?;
    Ok(path.iter().map(|point| point.to_model(moments.feature_count())).collect())
}

impl ElasticNet {
    /// Fits the first target of all rows. [`LassoRows`] serves many strengths and splits at once.
    ///
    /// ```
    /// use foldwise_core::rows::{Matrix, Memory};
    /// use foldwise_core::supervised::ElasticNet;
    ///
    /// let rows = Memory::new(Matrix::row_major(&[-1.0, 1.0], 2, 1)).with_targets(&[-2.0, 2.0])?;
    /// let fitted = ElasticNet::default().with_strength(0.5).fit(&rows)?;
    /// assert!((fitted.linear.coefficients[0] - 1.5).abs() < 1e-12);
    /// # Ok::<(), foldwise_core::Error>(())
    /// ```
    pub fn fit(&self, rows: &Memory<'_>) -> Result<ElasticNetModel> {
        let rows = Memory::from(Block { folds: &[], ..rows.block() });
        let paths =
            LassoRows::of(&rows, 1, self.intercept)?.paths(self, 0, &[Split::train_on_all(1)], &[self.strength])?;
        Ok(paths[0][0].to_model(rows.shape().feature_count()))
    }

    fn check(&self, strengths: &[f64]) -> Result<()> {
        Error::unless((0.0..=1.0).contains(&self.l1_ratio), "l1_ratio", "between 0 and 1", self.l1_ratio)?;
        Error::unless(self.limits.tolerance >= 0.0, "tol", "at least 0", self.limits.tolerance)?;
        let check = |&strength: &f64| {
            Error::unless(strength.is_finite() && strength >= 0.0, "alpha", "finite and at least 0", strength)
        };
        strengths.iter().try_for_each(check)
    }

    fn shrinkage(&self, strength: f64, scales: &[f64]) -> Shrinkage {
        Shrinkage {
            l1: scales.iter().map(|scale| strength * self.l1_ratio * scale).collect(),
            l2: scales.iter().map(|scale| strength * (1.0 - self.l1_ratio) * scale * scale).collect(),
            positive: self.positive,
        }
    }

    fn path_on_moments(
        &self,
        train: &Moments,
        target: usize,
        strengths: &[f64],
        scales: &[f64],
        held_out: Option<&Moments>,
    ) -> Result<Vec<PathPoint>> {
        if train.row_count() == 0 {
            return Err(Error::NoRows);
        }
        let (width, column) = (train.feature_count(), train.feature_count() + target);
        let mean_product = |a: usize, b: usize| train.cross_product(a, b, self.intercept) / train.total_weight();
        let bowl = Bowl {
            gram: &Mat::from_fn(width, width, mean_product),
            linear: &(0..width).map(|feature| mean_product(feature, column)).collect::<Vec<_>>(),
            constant: mean_product(column, column),
        };
        let (mut solver, mut coefficients) = (ActiveSet::default(), vec![0.0; width]);
        let point = |&strength: &f64| {
            let shrinkage = self.shrinkage(strength, scales);
            let (stop, duality_gap) = solver.minimise(&bowl, &shrinkage, &mut coefficients, self.limits)?;
            let intercept = if self.intercept { train.mean(column) - dot(&coefficients, train.means()) } else { 0.0 };
            let error =
                |rows: &Moments| rows.compute_squared_error(target, &coefficients, intercept) / rows.total_weight();
            let used = coefficients.iter().copied().enumerate().filter(|&(_, value)| value != 0.0).collect();
            Ok(PathPoint { used, intercept, held_out_error: held_out.map_or(f64::NAN, error), duality_gap, stop })
        };
        strengths.iter().map(point).collect()
    }
}

enum Form {
    Tall(FoldMoments),
    Wide(Columns, Box<OwnedBlock>),
}

/// Rows read once, for any number of [`ElasticNet`] paths on any of their folds: as moments if they are tall, and
/// otherwise as a copy of their columns.
pub struct LassoRows {
    form: Form,
    folds: u16,
    intercept: bool,
}

impl LassoRows {
    /// Reads the rows, whose folds are below `folds`. `intercept` must be as in the settings used later.
    pub fn of(rows: &Memory<'_>, folds: u16, intercept: bool) -> Result<Self> {
        let (shape, width) = (rows.shape(), rows.shape().feature_count());
        shape.validate_offsets(shape.target_count)?;
        let narrow = width <= 64 || (width <= 512 && width <= shape.row_count);
        let tall = width <= CrossProducts::MAX_FEATURES
            && 4 * usize::from(folds + 2) * width * width <= shape.row_count * shape.cells_per_row();
        let form = if narrow || tall {
            Form::Tall(FoldMoments::from_rows(rows, folds.into())?)
        } else {
            let (columns, rest) = Columns::of(rows, intercept)?;
            Form::Wide(columns, rest.into())
        };
        Ok(Self { form, folds, intercept })
    }

    /// The least lasso strength at which no feature predicts the first target of all the rows.
    pub fn largest_strength(&self, positive: bool) -> Result<f64> {
        let whole = Split::train_on_all(self.folds);
        let slopes = match &self.form {
            Form::Tall(moments) => {
                let all = moments.merge_folds(&whole.train);
                (0..all.feature_count())
                    .map(|i| all.cross_product(i, all.feature_count(), self.intercept) / all.total_weight())
                    .collect()
            }
            Form::Wide(columns, rest) => {
                working_set::Fold::new(columns, rest.block(), 0, &whole, self.intercept)?.first_slopes()
            }
        };
        Ok(slopes.into_iter().map(|slope: f64| if positive { slope } else { slope.abs() }).fold(0.0, f64::max))
    }

    /// For each split, one target's fits at each strength, best given in descending order.
    pub fn paths(
        &self,
        net: &ElasticNet,
        target: usize,
        splits: &[Split],
        strengths: &[f64],
    ) -> Result<Vec<Vec<PathPoint>>> {
        net.check(strengths)?;
        let path = |split: &Split| match &self.form {
            Form::Tall(moments) => {
                let train = moments.merge_folds(&split.train);
                let held_out = (!split.held_out.is_empty()).then(|| moments.merge_folds(&split.held_out));
                net.path_on_moments(&train, target, strengths, &vec![1.0; train.feature_count()], held_out.as_ref())
            }
            Form::Wide(columns, rest) => {
                working_set::Fold::new(columns, rest.block(), target, split, self.intercept)?.path(net, strengths)
            }
        };
        match splits {
            [only] => Ok(vec![path(only)?]),
            _ => pool::install(|| splits.par_iter().with_max_len(1).map(path).collect()),
        }
    }
}
