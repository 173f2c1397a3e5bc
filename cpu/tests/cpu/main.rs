//! Tests of the CPU kernels and the interpreter.

mod interpreter;
mod reference;
