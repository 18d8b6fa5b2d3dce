//! Random numbers that depend on nothing but a seed and a position.

pub mod normal;

mod functions;
