//! Gradient-boosted trees against exhaustive search, closed forms and their own invariants.

mod backends;
mod constraints;
mod ensemble;
mod inputs;
mod splits;
mod table;
mod training;
