//! A reverse proxy that times LLM streams and flags upstream buffering.
//!
//! The product is the `streamgauge` command, and this library offers only [`run`]. Each module
//! uses only those listed after it.

mod cli;

mod demo;

mod service;

mod admin;

mod probe;
mod proxy;

mod telemetry;

mod config;

mod measure;

pub use cli::run;
