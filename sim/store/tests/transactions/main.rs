//! The store's transactions, one scripted situation at a time. Every checker watches each run.

mod optimised;
mod percolator;
mod script;
