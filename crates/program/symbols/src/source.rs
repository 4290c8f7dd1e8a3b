//! Source files and lines, and the code that they stand for.

use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use wb_sys::text::to_path;

use crate::dwarf::Die;
use crate::dwarf::lines::Row;
use crate::function::{blocks_at, is_function_tag};
use crate::inlined_calls::rows_of_calls;
use crate::{Function, LoadedModule, Program};

/// Two are equal when they have the same full path.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "RecordedNames", into = "RecordedNames")]
pub struct SourceFile(Arc<FileNames>);

/// The name, the directory and the build id. The path follows from them, and may not be UTF-8.
type RecordedNames = (String, String, Vec<u8>);

impl From<RecordedNames> for SourceFile {
    fn from((name, directory, build_id): RecordedNames) -> Self {
        Self::in_module(&name, &directory, &build_id)
    }
}

impl From<SourceFile> for RecordedNames {
    fn from(SourceFile(names): SourceFile) -> Self {
        (names.name.clone(), names.directory.clone(), names.build_id.clone())
    }
}

#[derive(Debug)]
struct FileNames {
    name: String,
    directory: String,
    path: PathBuf,
    /// That of the module that names the file.
    build_id: Vec<u8>,
}

impl SourceFile {
    pub fn new(name: &str, compilation_directory: &str) -> Self {
        Self::in_module(name, compilation_directory, &[])
    }

    pub(crate) fn in_module(name: &str, directory: &str, build_id: &[u8]) -> Self {
        let path = tidy(&to_path(directory).join(to_path(name)));
        Self(Arc::new(FileNames {
            name: name.to_owned(),
            directory: directory.to_owned(),
            path,
            build_id: build_id.to_vec(),
        }))
    }

    /// A copy from a debuginfod server, if their use is enabled and one has it.
    pub fn download(&self) -> Option<PathBuf> {
        crate::Debuginfod::current()
            .source(&self.0.build_id, &std::path::absolute(self.path()).ok()?)
    }

    /// The name as the compiler recorded it, which is the one to show.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn compilation_directory(&self) -> &str {
        &self.0.directory
    }

    /// Where the file was when it was compiled.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// Whether a user who types `suffix` may mean this file.
    pub fn matches(&self, suffix: &str) -> bool {
        let suffix = &to_path(suffix);
        let same_file = || {
            self.path()
                .canonicalize()
                .is_ok_and(|real| suffix.canonicalize().is_ok_and(|s| s == real))
        };
        if self.was_read_from(suffix) {
            return true;
        }
        self.path().file_name() == suffix.file_name()
            && (to_path(self.name()).ends_with(suffix)
                || self.path().ends_with(tidy(suffix))
                || suffix.is_absolute() && same_file())
    }
}

impl PartialEq for SourceFile {
    fn eq(&self, other: &Self) -> bool {
        self.path() == other.path()
    }
}

impl Eq for SourceFile {}

impl std::hash::Hash for SourceFile {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.path().hash(state);
    }
}

/// Removes `.` and `..` without looking at the disk, where the file may never have been.
fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if tidy.file_name().is_some() => _ = tidy.pop(),
            other => tidy.push(other),
        }
    }
    tidy
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SourcePosition {
    pub file: SourceFile,
    pub line: u32,
}

/// The row of a line table that covers an address.
#[derive(Clone, Debug)]
pub struct LineInfo {
    pub file: SourceFile,
    pub line: u32,
    pub is_statement: bool,
    /// From this row to the next.
    pub range: Range<u64>,
}

impl LineInfo {
    pub fn position(&self) -> SourcePosition {
        SourcePosition { file: self.file.clone(), line: self.line }
    }
}

/// A place for a breakpoint.
#[derive(Clone, Debug)]
pub struct CodeLocation {
    pub address: u64,
    pub module: LoadedModule,
    /// The innermost function that the request meant, which may be an inlined instance.
    pub function: Option<Function>,
    pub position: Option<SourcePosition>,
}

/// Where a breakpoint on a line or a function belongs.
#[derive(Clone, Debug, Default)]
pub struct Resolution {
    /// In the loaded modules, by address. The host stubs of kernels are left out.
    pub locations: Vec<CodeLocation>,
    /// In the GPU code that host modules carry, loaded or not; their addresses mean nothing. If
    /// there are only these, the breakpoint is pending until that code loads.
    pub in_device_code: Vec<CodeLocation>,
}

struct Candidate {
    module: LoadedModule,
    unit: Die,
    row: Row,
    position: SourcePosition,
    /// The inlined call that the row was made for, where the line table has none.
    call: Option<Die>,
}

impl Candidate {
    fn is_in_fortran_prologue(&self) -> bool {
        if self.unit.language() != crate::Language::Fortran {
            return false;
        }
        let address = self.module.to_runtime(self.row.address);
        let function = self.module.functions_at(address).pop();
        function.is_some_and(|it| (it.entry()..it.after_prologue()).contains(&address))
    }

    /// gfortran gives the code that opens a construct the line of the last statement inside. Such a
    /// row comes before the first code of the statements between, and the line's own comes after.
    fn opens_fortran_construct(&self) -> bool {
        let unit = &self.unit;
        if unit.language() != crate::Language::Fortran || unit.unit.gcc_optimises() != Some(false) {
            return false;
        }
        let own = self.row;
        let function = unit.tree().function_at(own.address);
        let is_nearby =
            |row: &&Row| row.file == own.file && unit.tree().function_at(row.address) == function;
        let lines = unit.dwarf.lines(&unit.unit);
        let (before, after) =
            lines.rows.split_at(lines.rows.partition_point(|row| row.address <= own.address));
        let earlier: Vec<u32> =
            before.iter().rev().take_while(is_nearby).skip(1).map(|row| row.line).collect();
        let later: Vec<u32> = after.iter().take_while(is_nearby).map(|row| row.line).collect();
        let again = later.iter().position(|&line| line == own.line);
        let (Some(&previous), Some(again)) = (earlier.first(), again) else { return false };
        let is_skipped =
            |line: &u32| previous < *line && *line < own.line && !earlier.contains(line);
        later[..again].iter().any(is_skipped)
    }
}

impl LoadedModule {
    pub fn line_at(&self, address: u64) -> Option<LineInfo> {
        let mut row = self.row_at(address)?;
        if let Some(call) = self.module.processor().call_of_early_row(self, &row) {
            row.file = call.file;
            row.line = call.line;
        }
        Some(row)
    }

    pub(crate) fn row_at(&self, address: u64) -> Option<LineInfo> {
        let Die { dwarf, unit, .. } = &self.unit_at(address)?;
        let (row, range) = dwarf.lines(unit).row_at(self.to_file(address))?;
        let file = dwarf.files(unit).get(row.file.into())?;
        Some(LineInfo {
            file,
            line: row.line,
            is_statement: row.is_statement,
            range: self.range_to_runtime(range),
        })
    }

    /// As `line_at`, but nothing for code that merely follows a line's.
    pub(crate) fn own_line_at(&self, address: u64) -> Option<LineInfo> {
        let Die { dwarf, unit, .. } = &self.unit_at(address)?;
        if dwarf.lines(unit).is_lineless(self.to_file(address)) {
            return None;
        }
        self.line_at(address)
    }

    /// The line table of each unit whose main source file `wanted` accepts. Ranges are empty, and
    /// line 0 ends a run.
    pub fn line_tables(
        &self,
        wanted: impl Fn(&SourceFile) -> bool,
    ) -> Vec<(SourceFile, Vec<LineInfo>)> {
        let table = |root: &Die| {
            let primary = SourceFile::new(&root.unit.name, &root.unit.directory);
            wanted(&primary).then(|| (primary, self.line_table_of(root)))
        };
        self.units_with_file("").iter().filter_map(table).collect()
    }

    pub(crate) fn line_table_of(&self, Die { dwarf, unit, .. }: &Die) -> Vec<LineInfo> {
        let describe = |row: &Row| {
            let file = dwarf.files(unit).get(row.file.into())?;
            let address = self.to_runtime(row.address);
            Some(LineInfo {
                file,
                line: row.line,
                is_statement: row.is_statement,
                range: address..address,
            })
        };
        dwarf.lines(unit).rows.iter().filter_map(describe).collect()
    }

    pub(crate) fn units_with_file(&self, suffix: &str) -> Vec<Die> {
        let base_name = suffix.rsplit('/').next().unwrap_or(suffix);
        let Some(dwarf) = self.module.dwarf() else { return Vec::new() };
        let units = dwarf.units_mentioning(base_name);
        if !units.is_empty() || !self.module.arch().is_gpu() {
            return units;
        }
        let mut nameless = dwarf.units_mentioning(crate::unsaved_sources::NAMELESS_FILE);
        nameless.retain(|root| dwarf.files(&root.unit).all().iter().any(|it| it.matches(suffix)));
        nameless
    }

    /// Adds the statements of the first line at or after `line`, unless earlier ones were found
    /// elsewhere.
    fn nearest_rows(
        &self,
        wanted: &dyn Fn(&SourceFile) -> bool,
        suffix: &str,
        line: u32,
        best: &mut Vec<Candidate>,
    ) {
        for unit in self.units_with_file(suffix) {
            let files = unit.dwarf.files(&unit.unit).all();
            let wanted: Vec<bool> = files.iter().map(wanted).collect();
            let in_file = |row: &Row| {
                row.is_statement
                    && row.line >= line.max(1)
                    && wanted.get(row.file as usize) == Some(&true)
            };
            let lines = unit.dwarf.lines(&unit.unit);
            let own = lines.rows.iter().copied().filter(in_file);
            let nearest = own.clone().map(|row| row.line).min().unwrap_or(u32::MAX);
            let calls = rows_of_calls(self, &unit, |row| in_file(row) && row.line <= nearest);
            let calls = calls.into_iter().map(|(row, call)| (row, Some(call)));
            for (row, call) in own.map(|row| (row, None)).chain(calls) {
                let best_line = best.first().map_or(u32::MAX, |candidate| candidate.row.line);
                if row.line > best_line || self.is_in_kernel_stub(&unit, row.address) {
                    continue;
                }
                if row.line < best_line {
                    best.clear();
                }
                let position =
                    SourcePosition { file: files[row.file as usize].clone(), line: row.line };
                best.push(Candidate {
                    module: self.clone(),
                    unit: unit.clone(),
                    row,
                    position,
                    call,
                });
            }
        }
    }

    fn is_in_kernel_stub(&self, unit: &Die, address: u64) -> bool {
        let function = || {
            unit.tree()
                .function_at(address)
                .map(|offset| Function::described(self, unit.at(offset)))
        };
        [".hipFatBinSegment", ".nvFatBinSegment"]
            .iter()
            .any(|name| self.module.section(name).is_some())
            && function().is_some_and(|f| f.is_kernel_stub())
    }
}

/// See [`Function::flang_level`].
fn keep_innermost_outlined(candidates: &mut Vec<Candidate>) {
    let level = |it: &Candidate| {
        if it.unit.language() != crate::Language::Fortran {
            return None;
        }
        let functions = it.module.functions_at(it.module.to_runtime(it.row.address));
        let (region, level) = functions.first()?.flang_level()?;
        Some(((Arc::as_ptr(&it.module.module), region), level))
    };
    let levels: Vec<_> = candidates.iter().filter_map(level).collect();
    candidates.retain(|candidate| {
        level(candidate).is_none_or(|own| levels.iter().all(|it| it.0 != own.0 || it.1 >= own.1))
    });
}

/// Keeps the first address of each block, moved past the prologue if it is in one.
fn breakpoint_locations(mut candidates: Vec<Candidate>) -> Vec<CodeLocation> {
    let mut seen = HashSet::new();
    let mut locations = Vec::new();
    keep_innermost_outlined(&mut candidates);
    // In Fortran a line of the body may have rows in the prologue too, which come first.
    candidates.retain(|candidate| !candidate.opens_fortran_construct());
    candidates.sort_by_cached_key(Candidate::is_in_fortran_prologue);
    let mut with_own_rows = HashSet::new();
    for Candidate { module, unit, row, position, call } in candidates {
        let (address, mut callees) = module.module.processor().stop_for_row(
            &module,
            module.to_runtime(row.address),
            &position,
        );
        let blocks = blocks_at(&module, address);
        let functions: Vec<_> = blocks.iter().filter(|it| is_function_tag(it.tag())).collect();
        if let Some(call) = &call {
            let Some(depth) = functions.iter().position(|&it| it == call) else { continue };
            callees = depth + 1;
        }
        let caller = functions.get(callees).map(|it| it.key());
        let caller = (Arc::as_ptr(&module.module), module.bias, caller);
        if call.is_none() {
            with_own_rows.insert(caller);
        } else if with_own_rows.contains(&caller) {
            continue;
        }
        let per_function = blocks.split_inclusive(|block| is_function_tag(block.tag()));
        let mut around = per_function.skip(callees).flatten();
        let block = around.find(|block| crate::scope::declares_something(block)).unwrap_or(&unit);
        if !seen.insert((Arc::as_ptr(&module.module), module.bias, block.key())) {
            continue;
        }
        let function = module.functions_at(address).into_iter().nth(callees);
        let address = module.past_barriers(address).unwrap_or(address);
        locations.push(match function {
            Some(function)
                if !function.is_inlined()
                    && (function.entry()..function.after_prologue()).contains(&address) =>
            {
                function.breakpoint_location()
            }
            function => CodeLocation { address, module, function, position: Some(position) },
        });
    }
    locations.sort_by_key(|location| location.address);
    locations.dedup_by(|a, b| a.address == b.address && a.module == b.module);
    locations
}

impl Program {
    pub fn line_at(&self, address: u64) -> Option<LineInfo> {
        self.module_at(address)?.line_at(address)
    }

    /// The source files that `suffix` may mean, in host or device code.
    pub fn find_source_files(&self, suffix: &str) -> Vec<SourceFile> {
        let mut found: Vec<SourceFile> = Vec::new();
        for module in self.modules().iter().chain(self.embedded_device_code().modules()) {
            for unit in module.units_with_file(suffix) {
                for file in unit.dwarf.files(&unit.unit).all() {
                    if file.matches(suffix) && !found.contains(file) {
                        found.push(file.clone());
                    }
                }
            }
        }
        found
    }

    /// Where a breakpoint on `FILE:LINE` goes: that line, or else the next one that has code on the
    /// host or the device. Empty if the file has no code from there on.
    pub fn resolve_line(&self, file_suffix: &str, line: u32) -> Resolution {
        let mut best = Vec::new();
        let embedded = self.embedded_device_code();
        for module in self.modules().iter().chain(embedded.modules()) {
            module.nearest_rows(&|file| file.matches(file_suffix), file_suffix, line, &mut best);
        }
        let (loaded, device) =
            best.into_iter().partition(|candidate| self.modules().contains(&candidate.module));
        Resolution {
            locations: breakpoint_locations(loaded),
            in_device_code: breakpoint_locations(device),
        }
    }

    /// The code of a line, or of the next one that has some: its first range in each function, with
    /// no prologue skipped.
    pub fn code_of_line(&self, position: &SourcePosition) -> Vec<(LoadedModule, LineInfo)> {
        let mut best = Vec::new();
        for module in self.modules() {
            module.nearest_rows(
                &|file| *file == position.file,
                position.file.name(),
                position.line,
                &mut best,
            );
        }
        let mut seen = HashSet::new();
        best.retain(|found| {
            seen.insert((
                found.module.bias,
                found.unit.key(),
                found.unit.tree().function_at(found.row.address),
            ))
        });
        let describe = |Candidate { module, row, position, .. }| {
            let range = module.line_at(module.to_runtime(row.address))?.range;
            Some((
                module,
                LineInfo { file: position.file, line: position.line, is_statement: true, range },
            ))
        };
        best.into_iter().filter_map(describe).collect()
    }
}
