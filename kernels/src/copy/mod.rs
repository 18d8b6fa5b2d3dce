//! Copies. They move bytes, so there is one instance for each width of element.

pub mod coalesced;
