//! The objects that `--json` prints: a summary's data, plus the sentences rendered from it.

use serde_json::{Value, json};

use super::findings::{describe_finding, describe_policy_warning};
use super::fit_text::{self, describe_fit_finding};
use super::structure_text::{describe_cluster_count, describe_component_count, describe_density, describe_trait};
use crate::model::{ClusterProfile, Evaluation, Summary, TableSummary};

fn add_messages(findings: &mut Value, messages: impl Iterator<Item = String>) {
    for (finding, message) in findings.as_array_mut().into_iter().flatten().zip(messages) {
        finding["message"] = message.into();
    }
}

fn add_trait_descriptions(objects: &mut Value, clusters: &[ClusterProfile], table: &TableSummary) {
    for (index, cluster) in clusters.iter().enumerate() {
        for (key, traits) in [("traits", &cluster.traits), ("contrasts", &cluster.contrasts)] {
            for (rank, difference) in traits.iter().enumerate() {
                objects[index][key][rank]["description"] = describe_trait(table, difference).into();
            }
        }
    }
}

/// The object that `--json` prints for a summary.
pub fn render_json(summary: &Summary) -> Value {
    let mut object = json!(summary);
    if let Summary::Fit(fit) = summary {
        object["notes"] = json!(fit_text::annotate_table(fit).notes);
        object["split"]["method"] = fit_text::describe_split_method(fit).into();
        object["chosen"]["family"] = fit_text::get_family_name(fit.chosen.objective).into();
        object["chosen"]["link"] = fit.chosen.objective.link.name().into();
        object["chosen"]["description"] = fit_text::describe_model(fit).into();
        object["advice"] = fit_text::describe_advice(fit).into();
        object["loss"] = fit_text::get_loss_name(fit.chosen.objective).into();
        object["effect_unit"] = fit_text::describe_effect_unit(fit).into();
        add_messages(&mut object["findings"], fit.findings.iter().map(|finding| describe_fit_finding(fit, finding)));
        object.as_object_mut().and_then(|object| object.shift_remove("format_1_text"));
    }
    if let Summary::Cluster(cluster) = summary {
        object["reason"] = describe_cluster_count(cluster).into();
        add_trait_descriptions(&mut object["clusters"], &cluster.clusters, &cluster.table);
        if let Some(segmentation) = &cluster.segmentation {
            add_trait_descriptions(&mut object["segmentation"]["clusters"], &segmentation.clusters, &cluster.table);
        }
    }
    if let Summary::Reduce(reduce) = summary {
        object["reason"] = describe_component_count(reduce).into();
    }
    if let Summary::Density(density) = summary {
        object["description"] = describe_density(density).into();
    }
    if let Summary::Policy(policy) = summary {
        object["warnings"] = policy.warnings.iter().map(describe_policy_warning).collect();
    }
    object
}

/// The object that `evaluate --json` prints.
pub fn render_evaluation_json(evaluation: &Evaluation) -> Value {
    let mut object = json!(evaluation);
    add_messages(&mut object["findings"], evaluation.findings.iter().map(|finding| describe_finding(finding, "loss")));
    object
}
