//! Checks what is deduced from device code against what that code does when it runs.

mod harness;
mod lines;
mod shared;
mod unwinding;
