//! The nearest rows that a search has met so far.

use super::cells::Cell;

/// The best candidates so far for one query, as squared distances and rows, nearest first.
pub(super) struct Shortlist(pub Vec<(f64, u32)>);

impl Shortlist {
    #[inline(always)]
    pub fn worst(&self) -> f64 {
        self.0[self.0.len() - 1].0
    }

    #[inline(always)]
    fn replace_worst(&mut self, square: f64, row: u32) {
        let mut place = self.0.len() - 1;
        while place > 0 && self.0[place - 1].0 > square {
            self.0[place] = self.0[place - 1];
            place -= 1;
        }
        self.0[place] = (square, row);
    }

    /// Takes in a cell's members. A member's squared distance is `to_centre + 2 * unit^2 * score`.
    #[inline(always)]
    pub fn consider(&mut self, cell: &Cell, to_centre: f64, scores: &[f32]) {
        let scale = 2.0 * cell.unit() * cell.unit();
        let bar = |list: &Self| ((list.worst() - to_centre) / scale) as f32;
        let mut highest = bar(self);
        for (scores, members) in scores.chunks(32).zip(cell.members.chunks(32)) {
            let mut better = match scores.first_chunk::<32>() {
                Some(scores) => (0..32).fold(0, |mask, lane| mask | u32::from(scores[lane] < highest) << lane),
                None => (1 << scores.len()) - 1,
            };
            while better != 0 {
                let lane = better.trailing_zeros() as usize;
                better &= better - 1;
                if scores[lane] < highest {
                    self.replace_worst(to_centre + scale * f64::from(scores[lane]), members[lane]);
                    highest = bar(self);
                }
            }
        }
    }
}
