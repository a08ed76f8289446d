//! Specs, quantities, observed state and validation.
