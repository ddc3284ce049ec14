//! The docker strategy.
