//! Tests of tables, workflows and the command, in one binary so that it links once.

mod drivers;
mod fit;
mod model_file;
mod other_learning;
mod predictions;
mod privacy;
mod serving;
mod structure;
mod support;
mod table;
mod weights;
