//! The methods of `reduce` besides principal components.

use foldwise_core::unsupervised::{DictionaryLearning, FastIca, Umap, UmapStart};

use super::ReduceOptions;
use super::reduce::{Reduction, check_component_count};
use super::space::Space;
use crate::Result;
use crate::model::{ReduceBasis, Reducer};

/// The most numbers in the rows of a map, all of which its model file holds.
const MAPPED_CELLS: usize = 1 << 22;
const MOST_MAP_COMPONENTS: usize = 100;

pub(super) fn independent_components(space: &Space<'_>, options: &ReduceOptions) -> Result<Reduction> {
    // Sources need not be larger than noise to be told apart, so by default all are kept.
    let components = options.components;
    components.map(|count| check_component_count(space, count)).transpose()?;
    let ica = FastIca::default()
        .with_components(components)
        .with_seed(options.shared.seed)
        .fit(&space.rows(&space.encoding)?)?;
    let basis = ReduceBasis::Ica {
        is_given: components.is_some(),
        is_rank_deficient: components.is_some_and(|count| ica.explained.len() < count),
        has_converged: ica.stop.converged(),
    };
    Ok(Reduction {
        axes: ica.unmixing.clone(),
        explained: ica.explained.clone(),
        reducer: Reducer::Ica(ica),
        basis,
        curve: None,
    })
}

pub(super) fn sparse_codes(space: &Space<'_>, options: &ReduceOptions) -> Result<Reduction> {
    let rows = space.rows(&space.encoding)?;
    // Atoms may outnumber the columns, but an atom for each few rows would only copy them.
    let usual = (2 * space.encoding.feature_count()).min(space.sample.row_count() / 20).clamp(1, 64);
    let (atoms, alpha) = (options.components.unwrap_or(usual), DictionaryLearning::usual_alpha(&rows)?);
    let dictionary = DictionaryLearning::new(atoms, alpha).with_seed(options.shared.seed).fit(&rows)?;
    let axes = dictionary.atoms.clone();
    let reducer = Reducer::Sparse { dictionary, alpha };
    let first = space.sample.frame.slice(0..space.sample.row_count().min(4096));
    let used = reducer.transform(&space.encoding, &first)?.iter().filter(|&&code| code != 0.0).count();
    let basis = ReduceBasis::Sparse {
        is_given: options.components.is_some(),
        mean_atom_count: used as f64 / first.row_count as f64,
    };
    Ok(Reduction { reducer, axes, explained: Vec::new(), basis, curve: None })
}

pub(super) fn map(space: &Space<'_>, options: &ReduceOptions) -> Result<Reduction> {
    let components = options.components.unwrap_or(2);
    if components > MOST_MAP_COMPONENTS {
        return Err(crate::Error::Options(format!(
            "`--method umap` takes at most {MOST_MAP_COMPONENTS} `--components`"
        )));
    }
    if options.shared.weight.is_some() {
        return Err(crate::Error::Options(
            "`--method umap` gives each distinct row one place, so it takes no `--weight`".into(),
        ));
    }
    let sample = space.sample.select_rows(MAPPED_CELLS / space.encoding.feature_count(), |_| true);
    let rows = space.encoding.encode_rows(&sample.frame, &sample.metadata);
    let (model, _) = Umap::default()
        .with_components(components)
        .with_seed(options.shared.seed)
        .fit_transform(rows.block().x, &UmapStart::Spectral)?;
    let basis =
        ReduceBasis::Umap { is_given: options.components.is_some(), stored_row_count: model.places.len() / components };
    Ok(Reduction { reducer: Reducer::Umap(model), axes: Vec::new(), explained: Vec::new(), basis, curve: None })
}
