//! Safe wrappers for the system calls that only a debugger makes.

// This crate is the door to the operating system.
#![allow(unsafe_code)]

pub mod files;
pub mod heap;
pub mod mapped;
pub mod maps;
pub mod ptrace;
pub mod signals;
pub mod spawn;
pub mod terminal;
pub mod text;
pub mod wait;

/// A process or thread id.
pub type Pid = libc::pid_t;

/// The system's own words for an error, without Rust's "(os error N)".
pub fn describe(error: &std::io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_owned()
}
