//! Classes, profiles, and the files that describe targets.

mod profiles;
mod targets;
