//! Writes a row as a sum of few atoms.

use serde::{Deserialize, Serialize};

use crate::kernels::{Panel, View, add_product, add_scaled_inline, dispatch};
use crate::rows::{Matrix, Tile, map_blocks};
use crate::{Error, Result};

/// Keeps the factor positive definite when an atom lies in the span of those already chosen.
const LIFT: f64 = 1e-12;
/// The most atoms, whose products with each other then take 0.5 GB.
pub(super) const MOST_ATOMS: usize = 8192;

/// How a row's code is chosen.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Coding {
    /// Minimise half the squared error plus this times the sum of the code's sizes.
    Lasso(f64),
    /// Orthogonal matching pursuit: least squares on this many atoms, chosen greedily.
    Pursuit(usize),
    /// The products with the atoms, each moved this far towards 0.
    Threshold(f64),
}

/// Atoms, ready to code rows with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Coder {
    /// A column for each atom.
    columns: Panel,
    /// The atoms' products with each other.
    products: Panel,
    coding: Coding,
    positive: bool,
}

/// One row's code, and the room to work it out in.
#[derive(Default)]
pub(super) struct Code {
    pub atoms: Vec<usize>,
    pub values: Vec<f64>,
    /// How far the code lowers the lasso's cost.
    pub gain: f64,
    signs: Vec<f64>,
    /// The Cholesky factor of the chosen atoms' products, row after row, with the diagonal inverted.
    factor: Vec<f64>,
    /// The least-squares values for the chosen atoms and signs.
    goals: Vec<f64>,
    /// Each atom's product with what the code leaves of the row.
    remaining: Vec<f64>,
}

impl Coder {
    /// For the atoms in the rows of `atoms`. If `positive`, no code is negative.
    pub fn new(atoms: Matrix<'_>, coding: Coding, positive: bool) -> Result<Self> {
        if let Coding::Lasso(alpha) | Coding::Threshold(alpha) = coding {
            Error::unless(alpha >= 0.0 && alpha.is_finite(), "alpha", "finite and at least 0", alpha)?;
        }
        Error::unless(
            (1..=MOST_ATOMS).contains(&atoms.row_count()),
            "n_components",
            "from 1 to 8192",
            atoms.row_count(),
        )?;
        let atoms = atoms.to_panel()?;
        let (columns, mut products) = (atoms.transposed(), Panel::zeros(atoms.rows(), atoms.rows()));
        add_product(&mut products, atoms.view(), &columns);
        Ok(Self { columns, products, coding, positive })
    }

    /// The number of atoms.
    pub fn atoms(&self) -> usize {
        self.columns.width()
    }

    /// Each row's code in turn, with a number for every atom.
    pub fn encode(&self, x: Matrix<'_>) -> Result<Vec<f64>> {
        x.check_feature_count(self.columns.rows())?;
        x.check_all_finite()?;
        let mut codes = vec![0.0; x.row_count() * self.atoms()];
        map_blocks(x, &mut codes, |x, _, codes| {
            self.visit_codes(x, |row, _, code| {
                let entries = code.atoms.iter().zip(&code.values);
                entries.for_each(|(atom, &value)| codes[row * self.atoms() + atom] = value);
            })
        })?;
        Ok(codes)
    }

    /// Hands `visit` each row's position, features and code.
    #[inline(always)]
    pub(super) fn visit_codes(&self, x: Matrix<'_>, mut visit: impl FnMut(usize, &[f64], &Code)) {
        let (mut code, mut rows, width) = (Code::default(), Vec::new(), x.feature_count());
        let mut matches = Panel::zeros(0, self.atoms());
        for (first, tile) in x.iter_tiles(Tile::MAX_ROWS / 4) {
            rows.resize(tile.row_count() * width, 0.0);
            tile.copy_to(&mut rows);
            matches.set_rows(tile.row_count());
            matches.padded_mut().fill(0.0);
            add_product(&mut matches, View::row_major(&rows, tile.row_count(), width), &self.columns);
            for (row, features) in rows.chunks_exact(width).enumerate() {
                self.solve(matches.row(row), &mut code);
                visit(first + row, features, &code);
            }
        }
    }

    /// Adds the atom that best matches what is left, solves on the chosen atoms, and repeats. For the lasso this is
    /// an active-set method, which is exact however alike the atoms are.
    fn solve(&self, matches: &[f64], code: &mut Code) {
        code.clear();
        let (alpha, most, steps) = match self.coding {
            Coding::Lasso(alpha) => (alpha, usize::MAX, 10 * self.atoms()),
            Coding::Pursuit(count) => (0.0, count, self.atoms()),
            Coding::Threshold(alpha) => {
                for (atom, &value) in matches.iter().enumerate().filter(|(_, value)| self.size(**value) > alpha) {
                    code.atoms.push(atom);
                    code.values.push(value - alpha.copysign(value));
                }
                return;
            }
        };
        dispatch!(|_| {
            let mut rounding = None;
            for _ in 0..steps.min(most) {
                let (atom, size) = self.best_match(matches, code);
                if size <= alpha + *rounding.get_or_insert(1e-9 * size) {
                    break;
                }
                code.signs.push(code.remaining[atom].signum());
                code.values.push(0.0);
                code.atoms.push(atom);
                code.extend_factor(&self.products, code.atoms.len() - 1);
                code.aim(matches, alpha);
                while matches!(self.coding, Coding::Lasso(_)) && code.drop_first_to_change_sign(&self.products) {
                    code.aim(matches, alpha);
                }
                code.values.copy_from_slice(&code.goals);
            }
            let entries = code.atoms.iter().zip(&code.values);
            code.gain = entries.map(|(&atom, value)| 0.5 * (value * matches[atom] - alpha * value.abs())).sum();
        })
    }

    #[inline(always)]
    fn size(&self, value: f64) -> f64 {
        if self.positive && value < 0.0 { 0.0 } else { value.abs() }
    }

    #[inline(always)]
    fn best_match(&self, matches: &[f64], code: &mut Code) -> (usize, f64) {
        code.remaining.clear();
        code.remaining.extend_from_slice(matches);
        for (&atom, &value) in code.atoms.iter().zip(&code.values) {
            add_scaled_inline(&mut code.remaining, -value, self.products.row(atom));
        }
        code.atoms.iter().for_each(|&atom| code.remaining[atom] = 0.0);
        // Sizes order as their bits do. With the atom in the low bits, one vectorised maximum finds both.
        let mut best = 0;
        for (atom, &value) in code.remaining.iter().enumerate() {
            best = u64::max(best, self.size(value).to_bits() & !(MOST_ATOMS as u64 - 1) | atom as u64);
        }
        let atom = best as usize % MOST_ATOMS;
        (atom, self.size(code.remaining[atom]))
    }
}

impl Code {
    fn clear(&mut self) {
        self.atoms.clear();
        self.values.clear();
        self.signs.clear();
        self.factor.clear();
    }

    /// Adds the factor's row for the chosen atom at `place`.
    #[inline(always)]
    fn extend_factor(&mut self, products: &Panel, place: usize) {
        let (products, start) = (products.row(self.atoms[place]), self.factor.len());
        self.factor.extend(self.atoms[..place].iter().map(|&other| products[other]));
        let (earlier, row) = self.factor.split_at_mut(start);
        solve_lower(earlier, row);
        let own = products[self.atoms[place]];
        let pivot = (own - row.iter().map(|value| value * value).sum::<f64>()).max(LIFT * own);
        self.factor.push(pivot.sqrt().recip());
    }

    #[inline(always)]
    fn aim(&mut self, matches: &[f64], alpha: f64) {
        self.goals.clear();
        self.goals.extend(self.atoms.iter().zip(&self.signs).map(|(&atom, sign)| matches[atom] - alpha * sign));
        solve_lower(&self.factor, &mut self.goals);
        for place in (0..self.goals.len()).rev() {
            let row = &self.factor[place * (place + 1) / 2..][..=place];
            let value = self.goals[place] * row[place];
            self.goals[place] = value;
            add_scaled_inline(&mut self.goals[..place], -value, row);
        }
    }

    /// Moves towards the goals until a value reaches 0, and drops that atom. False if none would.
    #[inline(always)]
    fn drop_first_to_change_sign(&mut self, products: &Panel) -> bool {
        let crossing = (0..self.atoms.len()).filter(|&place| self.goals[place] * self.signs[place] < 0.0);
        let shares = crossing.map(|place| (self.values[place] / (self.values[place] - self.goals[place]), place));
        let Some((share, first)) = shares.min_by(|a, b| a.0.total_cmp(&b.0)) else { return false };
        self.values.iter_mut().zip(&self.goals).for_each(|(value, goal)| *value += share * (goal - *value));
        self.atoms.remove(first);
        self.values.remove(first);
        self.signs.remove(first);
        self.factor.truncate(first * (first + 1) / 2);
        (first..self.atoms.len()).for_each(|place| self.extend_factor(products, place));
        true
    }
}

#[inline(always)]
fn solve_lower(factor: &[f64], values: &mut [f64]) {
    for place in 0..values.len() {
        let row = &factor[place * (place + 1) / 2..][..=place];
        let known: f64 = row.iter().zip(&values[..place]).map(|(a, b)| a * b).sum();
        values[place] = (values[place] - known) * row[place];
    }
}
