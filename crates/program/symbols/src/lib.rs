//! What a program's files say about it: symbols, lines, types, where variables are, and how to
//! unwind.
//!
//! A [`Module`] is one file, in that file's addresses. A [`Program`] is the modules of one
//! inferior, in run-time addresses, and answers nearly every question. A [`Stack`] unwinds a
//! stopped thread into [`Frame`]s. All handles are owned and cheap to clone.

#![allow(non_upper_case_globals)] // The DWARF constants are matched under the names that the standard gives them.

mod amdgpu;
mod barriers;
mod bytes;
mod carried_code;
mod columns;
mod copies;
mod dwarf;
mod early_code;
mod elf;
mod error;
mod fortran_source;
mod frame;
mod function;
mod hoisted;
mod inlined_calls;
mod listing;
mod location;
mod macros;
mod module;
pub mod names;
mod nvidia;
mod openmp;
mod processor;
mod program;
pub mod progress;
mod scope;
mod source;
mod types;
mod unsaved_sources;
mod variable;
mod x86;

pub use amdgpu::{PassedArgument, PassedKind};
pub use bytes::Bytes;
pub use columns::ColumnRow;
pub use dwarf::{Language, MAX_ENTRY_DEPTH};
pub use elf::bundle::{BundleEntry, parse_bundles};
pub use elf::debug_file::{debug_file_directories, set_debug_file_directories};
pub use elf::debuginfod::Debuginfod;
pub use elf::symbols::{Symbol, SymbolKind};
pub use elf::{Section, Segment, SegmentKind};
pub use error::{Absence, Error, Result};
pub use fortran_source::ProcedureHeading;
pub use frame::{Claim, Frame, FrameId, FrameKind, InterpretedCall, Stack};
pub use function::Function;
pub use listing::{Category, Declaration, UnitInfo};
pub use location::{
    ArrayFormula, DimensionFormula, Formula, ImplicitPointer, Location, Piece, Step, Storage,
    copy_bits,
};
pub use macros::{Macro, Macros};
pub use module::Module;
pub use nvidia::{cubin_kernel_entries, cubin_line_starts, cubin_ptx_statement};
pub use program::{LoadedModule, Program};
pub use scope::{Block, BlockKind, CommonBlock, Domain, Entity, LexicalScope, Named};
pub use source::{CodeLocation, LineInfo, Resolution, SourceFile, SourcePosition};
pub use types::*;
pub use unsaved_sources::{remember_nameless_source, remember_source};
pub use variable::Variable;

pub use elf::probes::Probe;
